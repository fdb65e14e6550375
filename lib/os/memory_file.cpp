#include "os/memory_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>

#include "base/text.hpp"
#include "os/system.hpp"

namespace pinledger::os {

bool is_memory_file_named(std::string_view path, std::string_view name) {
  return take_until(path, ':') == "/memfd" && take_word(path) == name;
}

File make_memory_file(std::string_view name, std::uint64_t bytes) {
  constexpr unsigned kNeverExecutable = 8;  // MFD_NOEXEC_SEAL, which Linux 6.3 can be set to demand
  constexpr unsigned kFlags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  const std::string text(name);
  File file(::memfd_create(text.c_str(), kFlags | kNeverExecutable));
  if (!file && errno == EINVAL) file = File(::memfd_create(text.c_str(), kFlags));
  return file && file.resize(bytes) ? std::move(file) : File();
}

SealAnswer seal_and_empty(const File& file) noexcept {
  // The kernel gives one error for both holders. It refuses at once for a mapping, and only after
  // a wait for a pin. A second try tells that wait from a thread that merely lost its CPU.
  constexpr std::chrono::milliseconds kLeastWaitForPins{100};
  for (int tries = 0; tries < 2; ++tries) {
    const Clock::time_point start = Clock::now();
    if (::fcntl(file.descriptor(), F_ADD_SEALS, F_SEAL_WRITE) == 0) {
      // A child that was started without our fork handler may still have the file open.
      static_cast<void>(file.resize(0));
      return SealAnswer::accepted;
    }
    if (errno != EBUSY) return SealAnswer::unknown;
    if (Clock::now() - start < kLeastWaitForPins) return SealAnswer::mapped;
  }
  return SealAnswer::pinned;
}

std::optional<std::uint64_t> descriptor_limit() noexcept {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return std::nullopt;
  return limit.rlim_cur;
}

}  // namespace pinledger::os
