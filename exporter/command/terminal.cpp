#include "exporter/command/terminal.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <iostream>

#include "base/text.hpp"

namespace pinledger::exporter {

Terminal::Terminal() {
  sigset_t signals;
  sigemptyset(&signals);
  // Ctrl-Z quits too, since a stopped process could not put the screen back.
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH})
    sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signals_ = os::File(::signalfd(-1, &signals, SFD_CLOEXEC));
  if (termios keys{}; ::tcgetattr(STDIN_FILENO, &keys) == 0) {
    settings_ = keys;
    keys.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    ::tcsetattr(STDIN_FILENO, TCSANOW, &keys);
  }
  std::cout << "\x1b[?1049h\x1b[?25l\x1b[?7l";  // the other screen, no cursor, no wrapping
}

Terminal::~Terminal() {
  std::cout << "\x1b[?7h\x1b[?25h\x1b[?1049l" << std::flush;
  if (settings_) ::tcsetattr(STDIN_FILENO, TCSAFLUSH, &*settings_);
}

bool Terminal::is_present() {
  const char* kind = ::secure_getenv("TERM");
  return ::isatty(STDOUT_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

Terminal::Size Terminal::size() {
  winsize window{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0) return {};
  return {window.ws_col, window.ws_row};
}

void Terminal::draw(const std::vector<std::string>& lines, std::size_t heading) {
  const Size room = size();
  std::string screen = "\x1b[H";
  for (std::size_t row = 0; row < std::min(lines.size(), room.rows); ++row) {
    const std::string line = cut_to(lines[row] + std::string(room.columns, ' '), room.columns);
    screen += concat(row > 0 ? "\r\n" : "", row == heading ? "\x1b[7m" : "", line, "\x1b[m");
  }
  std::cout << screen << (lines.size() < room.rows ? "\r\n\x1b[J" : "") << std::flush;
}

bool Terminal::wait(std::chrono::milliseconds time) const {
  std::array<pollfd, 2> sources{{{signals_.descriptor(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
  ::poll(sources.data(), settings_ ? 2 : 1, static_cast<int>(time.count()));
  if (signalfd_siginfo signal{}; sources[0].revents != 0) {
    return ::read(signals_.descriptor(), &signal, sizeof signal) > 0 &&
           signal.ssi_signo == SIGWINCH;
  }
  char key = 0;
  return sources[1].revents == 0 || (::read(STDIN_FILENO, &key, 1) == 1 && key != 'q');
}

}  // namespace pinledger::exporter
