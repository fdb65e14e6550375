#include "backing/registration.hpp"

#include <pinledger/error.hpp>

#include "base/text.hpp"
#include "driver/pin_scope.hpp"
#include "os/memory.hpp"
#include "os/procfs.hpp"

namespace pinledger::backing {
namespace {

std::optional<os::PinCounters> read_counters(Range bytes, const os::System& system) noexcept try {
  if (!is_countable(bytes)) return std::nullopt;
  return os::Procfs(system.procfs).pin_counters();
} catch (const std::bad_alloc&) {
  return std::nullopt;
}

/// Zero if nothing is registered there, or the driver does not say.
driver::Id registration_at(const driver::PinScope& scope, Address address) {
  driver::Id id = 0;
  const auto result = scope->cuPointerGetAttribute(&id, driver::kPointerBufferId, address);
  return result == driver::kSuccess ? id : 0;
}

}  // namespace

bool is_countable(Range bytes) {
  // The counters lag by up to 125 pages on each CPU, so they say nothing about less than this.
  constexpr std::size_t kFewestCountedPages = 1024;
  return bytes.bytes >= kFewestCountedPages * os::page_size();
}

void register_memory(Slab& slab, Range bytes, driver::Blocking blocking, const os::System& system) {
  const driver::PinScope scope(slab.owner, blocking);
  const auto before = read_counters(bytes, system);
  const unsigned flags =
      driver::kPortableAndMapped | (slab.is_read_only ? driver::kRegisterReadOnly : 0);
  const auto result = scope->cuMemHostRegister(bytes.pointer(), bytes.bytes, flags);
  if (result == driver::kNotSupported && slab.is_read_only) {
    throw Error(PINLEDGER_PIN_REFUSED, "this GPU can't pin read-only memory");
  }
  if (result == driver::kAlreadyRegistered) {
    throw Error(PINLEDGER_INVALID_ARGUMENT,
                concat("memory at ", format_address(bytes.begin), " is pinned already"));
  }
  driver::check_pin(result, "cuMemHostRegister");
  const auto after = read_counters(bytes, system);
  slab.registration = registration_at(scope, bytes.begin);
  slab.pin_was_counted = before && after &&
                         minus_or_zero(after->acquired - before->acquired,
                                       after->released - before->released) >= bytes.bytes / 2;
}

Verdict unregister_memory(const Slab& slab, Range bytes, const os::System& system) {
  const driver::PinScope scope(slab.owner);
  // Other code may have unregistered the range, and then registered it for itself.
  const driver::Id present = registration_at(scope, bytes.begin);
  if (present != 0 && slab.registration != 0 && present != slab.registration) {
    return Verdict::unchecked;
  }
  const auto before = read_counters(bytes, system);
  const driver::Result result = scope->cuMemHostUnregister(bytes.pointer());
  const auto after = read_counters(bytes, system);
  if (result != driver::kSuccess) {
    scope.throw_if_reset();
    return result == driver::kNotRegistered ? Verdict::unchecked : Verdict::still_pinned;
  }
  if (!slab.pin_was_counted || !before || !after) return Verdict::unchecked;
  // The whole node shares this counter. If another process unpins at the same moment, a failed
  // release can go unnoticed. A good release is never reported as failed.
  if (after->released - before->released >= bytes.bytes / 2) return Verdict::released;
  // The driver may rightly wait with the whole range until a neighbour that shares a page has gone.
  return os::whole_pages(bytes) == bytes ? Verdict::still_pinned : Verdict::unchecked;
}

}  // namespace pinledger::backing
