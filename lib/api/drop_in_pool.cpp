#include <pinledger/drop_in_pool.hpp>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/log.hpp"
#include "base/text.hpp"
#include "ledger/books.hpp"
#include "os/fork.hpp"
#include "os/memory.hpp"
#include "pool/core.hpp"

namespace pinledger {
namespace {

struct DropInPool {
  std::mutex making;
  std::atomic<Pool*> pool{nullptr};
};

// A pointer, so that a forked child inherits it whole and no static destructor ends it.
constinit std::atomic<const std::string*> program_options{nullptr};

/// Whether only our own default of fork=share stands in the way of huge_pages.
bool must_hide_from_forks(const std::string& options) try {
  const char* overrides = ::secure_getenv("PINLEDGER_OPTIONS");
  const std::string asked = concat(options, ",", overrides != nullptr ? overrides : "");
  const Options if_sharing = parse_options(asked, {.fork = Fork::share});
  return if_sharing.backing == Backing::huge_pages && if_sharing.fork == Fork::share &&
         parse_options(asked, {.fork = Fork::hide}).fork == Fork::hide;
} catch (const Error&) {
  return false;  // the making of the pool reports it
}

// Through the C API, which keeps the message for pinledger_last_error().
int make(DropInPool& holder) {
  std::unique_lock lock(holder.making);
  if (holder.pool != nullptr) return PINLEDGER_OK;
  const std::string options = program_options != nullptr ? *program_options : "";
  const bool hides = must_hide_from_forks(options);
  const std::string all = concat("name=drop-in,fork=", hides ? "hide," : "share,", options);
  pinledger_pool* handle = nullptr;
  if (const int status = pinledger_pool_create(all.c_str(), &handle)) return status;
  auto& core = *reinterpret_cast<detail::Core*>(handle);
  core.owned_by_c = false;
  holder.pool = new Pool(detail::Core::wrap(core.shared_from_this()));
  lock.unlock();
  if (hides) {
    warn(
        "backing=huge_pages hides pinned memory from forked children, so one that reads it, such "
        "as a DataLoader worker, will crash. Add fork=hide to accept that in silence");
  }
  return PINLEDGER_OK;
}

int find_or_make(Pool*& pool) try {
  auto& holder = process_local<DropInPool>();
  pool = holder.pool.load(std::memory_order_acquire);
  if (pool != nullptr) [[likely]]
    return PINLEDGER_OK;
  const int status = make(holder);
  pool = holder.pool;
  return status;
} catch (const std::bad_alloc&) {
  return PINLEDGER_OUT_OF_MEMORY;
}

int allocate_at(std::size_t bytes, std::string_view file, int line, void** out) {
  // Programs count on these, for O_DIRECT and for textures.
  const std::size_t alignment = bytes >= os::page_size() ? os::page_size() : 512;
  constexpr std::size_t kRoomForLine = 12;
  file.remove_prefix(file.rfind('/') + 1);
  const auto length = static_cast<int>(std::min(file.size(), ledger::kLongestName - kRoomForLine));
  std::array<char, ledger::kLongestName + 1> name{};
  static_cast<void>(std::snprintf(name.data(), name.size(), "%.*s:%d", length, file.data(), line));

  pinledger_pool* pool = nullptr;
  std::uint32_t tag = 0;
  if (const int status = pinledger_drop_in_pool(&pool)) return status;
  if (const int status = pinledger_tag(pool, name.data(), &tag)) return status;
  return pinledger_alloc_aligned(pool, bytes, alignment, tag, out);
}

}  // namespace

Pool& drop_in_pool() {
  Pool* pool = nullptr;
  if (const int status = find_or_make(pool)) {
    throw Error(static_cast<Status>(status), pinledger_last_error());
  }
  return *pool;
}

void configure_drop_in_pool(std::string_view options) {
  static_cast<void>(parse_options(options));
  auto& holder = process_local<DropInPool>();
  const std::lock_guard lock(holder.making);
  if (holder.pool != nullptr) {
    throw Error(PINLEDGER_INVALID_ARGUMENT,
                "the drop-in pool has been made already. Configure it before its first use");
  }
  delete program_options.exchange(new std::string(options));
}

}  // namespace pinledger

int pinledger_drop_in_pool(pinledger_pool** out) {
  if (out == nullptr) return pinledger_default_pool(out);  // for its status and its message
  pinledger::Pool* pool = nullptr;
  const int status = pinledger::find_or_make(pool);
  *out = pool != nullptr ? pool->handle() : nullptr;
  return status;
}

int pinledger_drop_in_alloc(size_t bytes, const char* file, int line, void** out) {
  if (out != nullptr) *out = nullptr;
  const int status = pinledger::allocate_at(bytes, file, line, out);
  // A cudaError_t has no room for the cause.
  if (status != PINLEDGER_OK && status != PINLEDGER_NO_DRIVER) {
    pinledger::warn(pinledger_last_error());
  }
  return status;
}

int pinledger_drop_in_free(void* block) {
  const pinledger::Pool* pool = pinledger::process_local<pinledger::DropInPool>().pool;
  if (pool == nullptr ||
      pinledger_find_block(pool->handle(), block, nullptr, nullptr) == PINLEDGER_FOREIGN_POINTER) {
    return PINLEDGER_FOREIGN_POINTER;
  }
  const int status = pinledger_free_after_all_work(pool->handle(), block);
  if (status != PINLEDGER_OK) pinledger::warn(pinledger_last_error());
  return status;
}
