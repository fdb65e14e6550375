#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iostream>
#include <set>

#include "audit/run_verdict.hpp"
#include "base/cleanup.hpp"
#include "base/text.hpp"
#include "exporter/command/commands.hpp"
#include "exporter/command/report.hpp"
#include "exporter/command/run_environment.hpp"
#include "exporter/command/suppressions.hpp"
#include "ledger/layout.hpp"

namespace pinledger::exporter {
namespace {

namespace fs = std::filesystem;

std::string make_folder(const RunOptions& options) {
  if (options.record) {
    fs::create_directories(*options.record);
    return fs::absolute(*options.record);
  }
  std::string folder = fs::temp_directory_path() / "pinledger-run-XXXXXX";
  if (::mkdtemp(folder.data()) != nullptr) return folder;
  throw std::runtime_error(concat("can't make ", in_quotes(folder), ": ", describe_errno(errno)));
}

/// A terminal signals its whole foreground group, but tells only the session's leader of a hangup.
bool program_got_it_too(const siginfo_t& signal) {
  return signal.si_code == SI_KERNEL && (signal.si_signo != SIGHUP || ::getsid(0) != ::getpid());
}

/// Returns the status as waitpid gives it. Signals sent to us meanwhile go on to the program.
int run_to_end(std::vector<std::string> command) {
  sigset_t taken;
  sigset_t original;
  sigemptyset(&taken);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
    sigaddset(&taken, number);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // if it were ignored, the status would be lost
  pthread_sigmask(SIG_BLOCK, &taken, &original);

  std::vector<char*> arguments(command.size() + 1);
  std::transform(command.begin(), command.end(), arguments.begin(),
                 [](auto& word) { return word.data(); });
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &original);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error =
      ::posix_spawnp(&child, arguments[0], nullptr, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "can't run " + in_quotes(command[0]));

  for (int status = 0;;) {
    siginfo_t signal{};
    if (::sigwaitinfo(&taken, &signal) < 0) continue;
    if (signal.si_signo == SIGCHLD) {
      if (::waitpid(child, &status, WNOHANG) == child) return status;
    } else if (!program_got_it_too(signal)) {
      ::kill(child, signal.si_signo);
    }
  }
}

/// True if there is a problem.
bool report_run(const std::string& folder, const std::string& run_id, Suppressions& suppressions) {
  const audit::Records records = audit::read_records(folder, run_id);
  if (records.records.empty()) {
    std::cerr << "pinledger: no process was watched. None initialised CUDA, or a launcher dropped "
                 "the variables that `pinledger run` sets.\n";
    return true;
  }
  Symbolizer symbolizer({});
  const auto is_suppressed = [&](const audit::Subject& subject, const profile::Site& site) {
    return suppressions.covers(subject, site, symbolizer);
  };
  const audit::Findings findings = audit::examine_run(records, is_suppressed, symbolizer.namer());
  std::set<os::Pid> seen;
  std::set<os::Pid> running;
  for (const audit::Record& record : records.records) {
    seen.insert(record.subject.pid);
    if (record.fate == audit::Record::Fate::running) running.insert(record.subject.pid);
  }
  std::cerr << concat(
      suppressions.summary(), "pinledger: CUDA processes seen: ", seen.size(),
      running.empty() ? "" : concat(", of which ", running.size(), " still running"),
      findings.empty() ? ". " : ".\n\n", to_text(findings, symbolizer));
  return audit::has_problem(findings);
}

}  // namespace

int run_watched(const RunOptions& options) {
  Suppressions suppressions(options.suppress);
  const std::string folder = make_folder(options);
  const Cleanup remove([&] {
    std::error_code ignored;
    if (!options.record) fs::remove_all(folder, ignored);
  });
  const std::string run_id = ledger::new_run_id();
  set_run_environment(options.pool, folder, run_id);

  int status = 0;
  try {
    status = run_to_end(options.command);
  } catch (const std::system_error& error) {
    std::cerr << "pinledger: " << error.what() << '\n';
    return error.code().value() == ENOENT ? 127 : 126;  // as a shell does
  }
  const bool has_problem = report_run(folder, run_id, suppressions);
  if (WIFSIGNALED(status)) return 128 + WTERMSIG(status);
  return WEXITSTATUS(status) == 0 && has_problem ? options.error_exitcode : WEXITSTATUS(status);
}

}  // namespace pinledger::exporter
