#include "api/drop_in.hpp"

#include <array>
#include <charconv>
#include <cstdlib>

#include "api/options.hpp"
#include "api/registry.hpp"
#include "base/text.hpp"
#include "driver/driver.hpp"

namespace pinledger {
namespace {

struct DropInPool {
  std::mutex making;
  std::atomic<Pool*> pool{nullptr};
};

// A pointer, so that a forked child inherits it whole and no static destructor ends it.
constinit std::atomic<const std::string*> program_options{nullptr};

[[gnu::noinline]] Pool& make(DropInPool& holder) {
  const std::lock_guard lock(holder.making);
  if (holder.pool != nullptr) return *holder.pool;
  const std::string options = program_options != nullptr ? *program_options : "";
  const Settings defaults{{.name = "drop-in", .backing = Backing::automatic, .fork = Fork::share},
                          OnBusyGpu::grow};
  holder.pool =
      new Pool(detail::Core::wrap(detail::open_pool(detail::parse_settings(options, defaults))));
  return *holder.pool;
}

detail::Core& core_of(const Pool& pool) { return *reinterpret_cast<detail::Core*>(pool.handle()); }

}  // namespace

Pool& drop_in_pool() {
  auto& holder = process_local<DropInPool>();
  Pool* pool = holder.pool.load(std::memory_order_acquire);
  return pool != nullptr ? *pool : make(holder);
}

void configure_drop_in_pool(std::string_view options) {
  static_cast<void>(detail::parse_settings(options));
  auto& holder = process_local<DropInPool>();
  const std::lock_guard lock(holder.making);
  if (holder.pool != nullptr) {
    throw Error(PINLEDGER_INVALID_ARGUMENT,
                "the drop-in pool has been made already. Configure it before its first use");
  }
  delete program_options.exchange(new std::string(options));
}

void* detail::drop_in_allocate(std::size_t bytes, const char* file, int line) {
  const std::size_t alignment = driver::alignment_for(bytes);
  constexpr std::size_t kRoomForLine = 12;
  const std::string_view base = os::base_name(file).substr(0, ledger::kLongestName - kRoomForLine);
  std::array<char, ledger::kLongestName> name;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  char* end = std::ranges::copy(base, name.data()).out;
  *end++ = ':';
  end = std::to_chars(end, name.data() + name.size(), line).ptr;
  Core& core = core_of(drop_in_pool());
  return core.allocate(bytes, alignment, core.tag({name.data(), end}, false), Blocking::allowed);
}

bool detail::drop_in_free(void* block) {
  const Pool* pool = process_local<DropInPool>().pool;
  if (pool == nullptr || !core_of(*pool).find_block(block)) return false;
  core_of(*pool).free_after_all_work(block);
  return true;
}

}  // namespace pinledger
