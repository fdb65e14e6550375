#include "ledger/layout.hpp"

#include <sys/random.h>
#include <unistd.h>

#include <cstdlib>

#include "base/text.hpp"
#include "os/system.hpp"

namespace pinledger::ledger {
namespace {

std::uint64_t random_number() {
  auto number = static_cast<std::uint64_t>(os::Clock::now().time_since_epoch().count());
  [[maybe_unused]] const auto filled = ::getrandom(&number, sizeof number, GRND_NONBLOCK);
  return number;
}

/// Empty outside a run. It becomes part of a path, so only digits pass.
std::string_view own_run_id() {
  const char* given = ::secure_getenv(kRunVariable);
  const std::string_view id = given != nullptr ? given : "";
  return id.size() <= 16 && id.find_first_not_of("0123456789abcdef") == std::string::npos ? id : "";
}

}  // namespace

std::string new_run_id() { return format_hex(random_number() | std::uint64_t{1} << 63U); }

std::string directory() {
  const char* chosen = ::secure_getenv("PINLEDGER_DIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/dev/shm";
}

// Containers that share a folder have the same pids, so the name needs more than that.
std::string new_file_name(FileKind kind) {
  return concat(prefix_of(kind), ::getpid(), ".", format_hex(random_number()),
                kind == FileKind::record ? own_run_id() : "");
}

}  // namespace pinledger::ledger
