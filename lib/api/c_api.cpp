#include <cstring>

#include <pinledger/drop_in_pool.h>
#include <pinledger/pinledger.h>
#include <pinledger/log.hpp>

#include "api/drop_in.hpp"
#include "api/last_error.hpp"
#include "api/options.hpp"
#include "api/registry.hpp"
#include "base/log.hpp"
#include "ledger/errors.hpp"
#include "os/fork.hpp"

namespace {

using pinledger::Error;
using pinledger::detail::Blocking;
using pinledger::detail::Core;
using pinledger::detail::guarded;
using pinledger::detail::required;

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
    const auto core = pinledger::detail::open_pool(
        pinledger::detail::parse_settings(options != nullptr ? options : ""));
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
  return guarded([&] { pinledger::detail::trim_pool(core_of(pool), keep_bytes); });
}

int pinledger_trim_unreserved(pinledger_pool* pool) {
  return guarded([&] { pinledger::detail::trim_pool(core_of(pool), std::nullopt); });
}

int pinledger_pin(pinledger_pool* pool, void* begin, size_t bytes, uint32_t tag) {
  return guarded([&] { core_of(pool).pin(begin, bytes, tag); });
}

int pinledger_unpin(pinledger_pool* pool, void* begin) {
  return guarded([&] { core_of(pool).unpin(begin); });
}

int pinledger_publish(pinledger_pool* pool) {
  return guarded([&] { core_of(pool).publish(); });
}

int pinledger_get_stats(pinledger_pool* pool, pinledger_stats* out, size_t out_bytes) {
  return guarded([&] { copy_out(core_of(pool).stats(), out, out_bytes); });
}

int pinledger_audit(pinledger_pool* pool, pinledger_audit_result* out, size_t out_bytes) {
  return guarded([&] {
    const pinledger::Audit audit = core_of(pool).audit();
    copy_out({audit.reserved_bytes, audit.resident_bytes.value_or(0), audit.unreleased_bytes,
              audit.resident_bytes ? 1U : 0U},
             out, out_bytes);
  });
}

int pinledger_reset_peaks(pinledger_pool* pool) {
  return guarded([&] { core_of(pool).reset_peaks(); });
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

size_t pinledger_read_stack_source(pinledger_frame* frames, size_t most) {
  return frames != nullptr ? pinledger::profile::read_stack_source({frames, most}).size() : 0;
}

int pinledger_note_receiver(pinledger_pool* pool, void* block, const pinledger_frame* producer) {
  return guarded([&] { core_of(pool).note_receiver(block, required(producer, "producer")); });
}

int pinledger_drop_in_pool(pinledger_pool** out) {
  return guarded([&] {
    required(out, "out") = nullptr;
    *out = pinledger::drop_in_pool().handle();
  });
}

int pinledger_drop_in_alloc(size_t bytes, const char* file, int line, void** out) {
  const int status = guarded([&] {
    required(out, "out") = nullptr;
    *out = pinledger::detail::drop_in_allocate(bytes, &required(file, "file"), line);
  });
  // A cudaError_t has no room for the cause.
  if (status != PINLEDGER_OK && status != PINLEDGER_NO_DRIVER) {
    pinledger::warn(pinledger_last_error());
  }
  return status;
}

int pinledger_drop_in_free(void* block) {
  bool is_ours = true;
  const int status = guarded([&] { is_ours = pinledger::detail::drop_in_free(block); });
  if (status != PINLEDGER_OK) pinledger::warn(pinledger_last_error());
  return is_ours ? status : PINLEDGER_FOREIGN_POINTER;
}

const char* pinledger_last_error() { return pinledger::detail::last_error(); }
const char* pinledger_status_name(int status) { return pinledger::ledger::status_name(status); }
const char* pinledger_version() { return PINLEDGER_VERSION; }
