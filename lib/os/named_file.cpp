#include "os/named_file.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include <pinledger/error.hpp>

#include "base/text.hpp"
#include "os/file_lock.hpp"
#include "os/worker.hpp"

namespace pinledger::os {
namespace {

using std::chrono::steady_clock;

[[noreturn]] void refuse_name(const std::string& cause) {
  throw Error(PINLEDGER_SYSTEM_ERROR, "its name can't be shared: " + cause);
}

File make_socket() {
  File socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) refuse_name(describe_errno(errno));
  return socket;
}

/// Calls bind or connect.
bool with_address(decltype(&::connect) call, const File& socket, const std::string& name) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  // The zero byte before it selects the abstract namespace.
  const std::size_t length = name.copy(&address.sun_path[1], NamedFile::kLongestName);
  return call(socket.descriptor(), reinterpret_cast<const sockaddr*>(&address),
              static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length)) == 0;
}

bool peer_is_our_user(const File& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return ::getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
         peer.uid == ::geteuid();
}

/// A message of one byte that carries one descriptor.
class FileMessage {
 public:
  FileMessage() {
    header_.msg_iov = &part_;
    header_.msg_iovlen = 1;
    header_.msg_control = control_.data();
    header_.msg_controllen = control_.size();
  }
  ~FileMessage() = default;
  FileMessage(const FileMessage&) = delete;
  FileMessage& operator=(const FileMessage&) = delete;

  bool send(const File& socket, const File& file) {
    const int descriptor = file.descriptor();
    cmsghdr rights{};
    rights.cmsg_level = SOL_SOCKET;
    rights.cmsg_type = SCM_RIGHTS;
    rights.cmsg_len = CMSG_LEN(sizeof descriptor);
    std::memcpy(control_.data(), &rights, sizeof rights);
    std::memcpy(&control_.at(CMSG_LEN(0)), &descriptor, sizeof descriptor);
    return ::sendmsg(socket.descriptor(), &header_, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
  }

  /// Empty if the other side has gone.
  File receive(const File& socket) {
    if (::recvmsg(socket.descriptor(), &header_, MSG_CMSG_CLOEXEC) != 1) return {};
    if (header_.msg_controllen < CMSG_LEN(sizeof(int))) refuse_name(describe_errno(EMFILE));
    int descriptor = -1;
    std::memcpy(&descriptor, &control_.at(CMSG_LEN(0)), sizeof descriptor);
    return File(descriptor);
  }

 private:
  char byte_ = 0;
  iovec part_{&byte_, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
  msghdr header_{};
};

/// False if the deadline comes first.
bool wait_for_input(const File& socket, steady_clock::time_point deadline) {
  constexpr int kStepMs = 50;
  pollfd input{socket.descriptor(), POLLIN, 0};
  while (::poll(&input, 1, kStepMs) <= 0) {
    if (steady_clock::now() >= deadline) return false;
  }
  return true;
}

}  // namespace

NamedFile::NamedFile(const std::string& name, const std::function<File()>& make,
                     std::chrono::milliseconds timeout)
    : stop_([] { return File(::eventfd(0, EFD_CLOEXEC)); }) {
  if (!stop_.file()) refuse_name(describe_errno(errno));
  const Deadline deadline = steady_clock::now() + timeout;
  // Both fail while the first holder is arriving, or the last one leaving.
  while (!try_to_found(name, make) && !try_to_join(name, deadline)) {
    if (steady_clock::now() >= deadline) {
      refuse_name("no process that holds it has answered within wait_timeout. Is it stopped?");
    }
    pause_after_collision();
  }
  const SignalsBlocked blocked;
  answerer_ = std::thread([this] {
    ::pthread_setname_np(::pthread_self(), "pinledger-share");
    if (listener_) answer(listener_->file());
  });
}

NamedFile::~NamedFile() {
  if (stop_.is_intact()) ::eventfd_write(stop_.file().descriptor(), 1);
  answerer_.join();
}

bool NamedFile::try_to_found(const std::string& name, const std::function<File()>& make) {
  const File& socket = listener_.emplace(make_socket).file();
  if (!with_address(::bind, socket, name) || ::listen(socket.descriptor(), SOMAXCONN) != 0) {
    if (errno != EADDRINUSE) refuse_name(describe_errno(errno));
    return false;
  }
  file_.emplace(make);
  return true;
}

bool NamedFile::try_to_join(const std::string& name, Deadline deadline) {
  const UninheritedFile connection(make_socket);
  const File& socket = connection.file();
  if (!with_address(::connect, socket, name)) return false;
  if (!peer_is_our_user(socket)) refuse_name("another user has taken it");
  const auto receive = [&] { return FileMessage().receive(socket); };
  // The listener comes last, so that the name is never held without the file.
  if (wait_for_input(socket, deadline) && file_.emplace(receive).file() &&
      wait_for_input(socket, deadline) && listener_.emplace(receive).file()) {
    return true;
  }
  file_.reset();
  return false;
}

void NamedFile::answer(const File& listener) const noexcept {
  // A program that closes our descriptors wakes no poll, so look now and then.
  constexpr int kLookEveryMs = 1000;
  std::array<pollfd, 2> inputs{
      {{stop_.file().descriptor(), POLLIN, 0}, {listener.descriptor(), POLLIN, 0}}};
  while (true) {
    ::poll(inputs.data(), inputs.size(), kLookEveryMs);
    const bool is_intact =
        stop_.is_intact() && listener_ && listener_->is_intact() && file_ && file_->is_intact();
    if (inputs[0].revents != 0 || !is_intact) return;
    if (inputs[1].revents == 0) continue;
    // Another holder may have been quicker.
    const UninheritedFile connection(
        [&] { return File(::accept4(listener.descriptor(), nullptr, nullptr, SOCK_CLOEXEC)); });
    const File& socket = connection.file();
    if (!socket) {
      pause_after_collision();
    } else if (peer_is_our_user(socket) && FileMessage().send(socket, file())) {
      FileMessage().send(socket, listener);
    }
  }
}

}  // namespace pinledger::os
