#include "ledger/layout.hpp"

#include <sys/random.h>
#include <unistd.h>

#include <cstdlib>

#include "ledger/encoding.hpp"
#include "os/system.hpp"
#include "os/text.hpp"

namespace pinledger::ledger {

std::string directory() {
  const char* chosen = ::secure_getenv("PINLEDGER_DIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/dev/shm";
}

// Containers that share a folder have the same pids, so the name needs more than that.
std::string new_file_name(FileKind kind) {
  auto salt = static_cast<std::uint64_t>(os::Clock::now().time_since_epoch().count());
  [[maybe_unused]] const auto filled = ::getrandom(&salt, sizeof salt, GRND_NONBLOCK);
  return os::concat(prefix_of(kind), ::getpid(), ".", os::format_hex(salt));
}

Header new_header(FileKind kind, const os::Procfs& procfs) {
  return {.magic = magic_of(kind),
          .pid = ::getpid(),
          .pid_namespace = procfs.pid_namespace(os::kSelf).value_or(0),
          .page_bytes = os::round_up(sizeof(PageHeading) + largest_encoding(kind), 64)};
}

}  // namespace pinledger::ledger
