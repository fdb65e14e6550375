#include <pthread.h>

#include <cstdlib>
#include <cstring>

#include <pinledger/pinledger.h>
#include <pinledger/log.hpp>

#include "api/registry.hpp"
#include "base/text.hpp"
#include "ledger/errors.hpp"
#include "os/fork.hpp"

namespace {

using pinledger::Error;
using pinledger::detail::Blocking;
using pinledger::detail::Core;

// Not a thread_local string: a call can fail after the thread's destructors have run.
thread_local const char* last_message = "";

void remember(const char* message) noexcept {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static pthread_key_t key;
  static bool have_key = false;
  pthread_once(&once, [] {
    have_key = pthread_key_create(&key, [](void* copy) {
                 last_message = "";
                 std::free(copy);
               }) == 0;
  });
  char* copy = have_key ? ::strdup(message) : nullptr;
  void* previous = have_key ? pthread_getspecific(key) : nullptr;
  if (copy == nullptr || pthread_setspecific(key, copy) != 0) {
    std::free(copy);
    last_message = "there is no memory left, even for this message";
    return;
  }
  last_message = copy;
  std::free(previous);
}

[[gnu::noinline]] int current_status() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    remember(error.what());
    return error.status();
  } catch (const std::bad_alloc&) {
    remember("there is no ordinary memory left for the pool's own records");
    return PINLEDGER_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    remember(error.what());
    return PINLEDGER_SYSTEM_ERROR;
  }
}

template <class Work>
int guarded(Work work) {
  try {
    work();
    return PINLEDGER_OK;
  } catch (const std::exception&) {
    return current_status();
  }
}

[[noreturn, gnu::noinline, gnu::cold]] void refuse_null(const char* name) {
  throw Error(PINLEDGER_INVALID_ARGUMENT, pinledger::concat("the argument '", name, "' is NULL"));
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) [[unlikely]]
    refuse_null(name);
  return *pointer;
}

Core& core_of(pinledger_pool* pool) { return required(reinterpret_cast<Core*>(pool), "pool"); }

int allocate(pinledger_pool* pool, size_t bytes, size_t alignment, uint32_t tag, Blocking blocking,
             void** out) {
  return guarded([&] {
    required(out, "out") = nullptr;
    *out = core_of(pool).allocate(bytes, alignment, tag, blocking);
  });
}

int intern(pinledger_pool* pool, const char* name, bool long_lived, uint32_t* out) {
  return guarded([&] {
    uint32_t& tag = required(out, "out");
    tag = core_of(pool).tag(&required(name, "name"), long_lived);
  });
}

/// The caller's struct may be older or newer than ours.
template <class T>
void copy_out(const T& value, T* out, size_t out_bytes) {
  std::memset(&required(out, "out"), 0, out_bytes);
  std::memcpy(out, &value, std::min(out_bytes, sizeof value));
}

}  // namespace

int pinledger_pool_create(const char* options, pinledger_pool** out) {
  return guarded([&] {
    required(out, "out") = nullptr;
    const auto core =
        pinledger::detail::open_pool(pinledger::parse_options(options != nullptr ? options : ""));
    core->owned_by_c = true;
    *out = reinterpret_cast<pinledger_pool*>(core.get());
  });
}

int pinledger_pool_destroy(pinledger_pool* pool) {
  return guarded([&] {
    if (pool == nullptr) return;
    const bool known = pinledger::detail::is_registered(reinterpret_cast<Core*>(pool));
    if (!known && pinledger::fork_depth > 0) return;  // it may be the parent's
    if (!known || !std::exchange(core_of(pool).owned_by_c, false)) {
      throw Error(PINLEDGER_INVALID_ARGUMENT,
                  "only a pool from pinledger_pool_create can be destroyed, and only once");
    }
    pinledger::detail::end_pool(core_of(pool));
  });
}

int pinledger_default_pool(pinledger_pool** out) {
  return guarded([&] {
    required(out, "out") = nullptr;
    *out = pinledger::default_pool().handle();
  });
}

int pinledger_tag(pinledger_pool* pool, const char* name, uint32_t* out) {
  return intern(pool, name, false, out);
}

int pinledger_long_lived_tag(pinledger_pool* pool, const char* name, uint32_t* out) {
  return intern(pool, name, true, out);
}

int pinledger_set_thread_tag(pinledger_pool* pool, uint32_t tag, uint32_t* previous) {
  return guarded([&] {
    const uint32_t replaced = core_of(pool).set_thread_tag(tag);
    if (previous != nullptr) *previous = replaced;
  });
}

[[gnu::flatten]] int pinledger_alloc(pinledger_pool* pool, size_t bytes, uint32_t tag, void** out) {
  return allocate(pool, bytes, pinledger::kDefaultAlignment, tag, Blocking::allowed, out);
}

int pinledger_alloc_aligned(pinledger_pool* pool, size_t bytes, size_t alignment, uint32_t tag,
                            void** out) {
  return allocate(pool, bytes, alignment, tag, Blocking::allowed, out);
}

int pinledger_try_alloc(pinledger_pool* pool, size_t bytes, uint32_t tag, void** out) {
  return allocate(pool, bytes, pinledger::kDefaultAlignment, tag, Blocking::never, out);
}

int pinledger_try_alloc_aligned(pinledger_pool* pool, size_t bytes, size_t alignment, uint32_t tag,
                                void** out) {
  return allocate(pool, bytes, alignment, tag, Blocking::never, out);
}

[[gnu::flatten]] int pinledger_free(pinledger_pool* pool, void* block) {
  return guarded([&] { core_of(pool).free(block); });
}

int pinledger_use(pinledger_pool* pool, void* block, CUstream_st* stream) {
  return guarded([&] { core_of(pool).use(block, stream); });
}

int pinledger_free_async(pinledger_pool* pool, void* block, CUstream_st* stream) {
  return guarded([&] { core_of(pool).free(block, stream); });
}

int pinledger_free_after_all_work(pinledger_pool* pool, void* block) {
  return guarded([&] { core_of(pool).free_after_all_work(block); });
}

[[gnu::flatten]] int pinledger_find_block(pinledger_pool* pool, const void* address, void** block,
                                          size_t* bytes) {
  std::optional<pinledger::Range> found;
  if (const int status = guarded([&] { found = core_of(pool).find_block(address); })) return status;
  if (!found) return PINLEDGER_FOREIGN_POINTER;
  if (found->bytes == 0) return PINLEDGER_DOUBLE_FREE;
  if (block != nullptr) *block = found->pointer();
  if (bytes != nullptr) *bytes = found->bytes;
  return PINLEDGER_OK;
}

int pinledger_reserve(pinledger_pool* pool, size_t bytes, size_t largest_block) {
  return guarded([&] { core_of(pool).reserve(bytes, largest_block); });
}

int pinledger_trim(pinledger_pool* pool, size_t keep_bytes) {
  return guarded([&] { core_of(pool).trim(keep_bytes); });
}

int pinledger_pin(pinledger_pool* pool, void* begin, size_t bytes, uint32_t tag) {
  return guarded([&] { core_of(pool).pin(begin, bytes, tag); });
}

int pinledger_unpin(pinledger_pool* pool, void* begin) {
  return guarded([&] { core_of(pool).unpin(begin); });
}

int pinledger_publish(pinledger_pool* pool) {
  return guarded([&] { core_of(pool).fresh_books().publish(); });
}

int pinledger_get_stats(pinledger_pool* pool, pinledger_stats* out, size_t out_bytes) {
  return guarded([&] { copy_out(core_of(pool).fresh_books().stats(), out, out_bytes); });
}

int pinledger_audit(pinledger_pool* pool, pinledger_audit_result* out, size_t out_bytes) {
  return guarded([&] {
    const pinledger::Audit audit = core_of(pool).fresh_books().audit();
    copy_out({audit.reserved_bytes, audit.resident_bytes.value_or(0), audit.unreleased_bytes,
              audit.resident_bytes ? 1U : 0U},
             out, out_bytes);
  });
}

int pinledger_reset_peaks(pinledger_pool* pool) {
  return guarded([&] { core_of(pool).fresh_books().reset_peaks(); });
}

int pinledger_on_pressure(pinledger_pool* pool, void (*callback)(size_t, void*), void* user) {
  return guarded([&] {
    if (callback == nullptr) return core_of(pool).on_pressure(nullptr);
    core_of(pool).on_pressure([=](size_t bytes) { callback(bytes, user); });
  });
}

int pinledger_set_log_handler(void (*handler)(const char*, void*), void* user) {
  return guarded([&] {
    if (handler == nullptr) return pinledger::set_log_handler(nullptr);
    pinledger::set_log_handler(
        [=](std::string_view line) { handler(std::string(line).c_str(), user); });
  });
}

int pinledger_set_stack_source(size_t (*source)(pinledger_frame*, size_t, void*), void* user) {
  return guarded([&] { pinledger::profile::set_stack_source({source, user}); });
}

const char* pinledger_last_error() { return last_message; }
const char* pinledger_status_name(int status) { return pinledger::ledger::status_name(status); }
const char* pinledger_version() { return PINLEDGER_VERSION; }
