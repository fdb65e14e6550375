// cuMemHostRegister. It leaves no trace in the process, so only the node's counter can check it.
#include <pinledger/error.hpp>

#include "backing/backings.hpp"
#include "base/text.hpp"
#include "driver/pin_scope.hpp"
#include "os/memory.hpp"

namespace pinledger::backing {
namespace {

// The counters lag by up to 125 pages on each CPU, so they say nothing about less than this.
constexpr std::size_t kFewestCountedPages = 1024;

std::optional<os::PinCounters> read_counters(const os::Procfs& procfs) noexcept {
  try {
    return procfs.pin_counters();
  } catch (const std::bad_alloc&) {
    return std::nullopt;
  }
}

void require_writable(Range range, const os::Procfs& procfs) {
  const auto mappings = procfs.mappings(os::kSelf);
  if (!mappings) return;
  std::size_t writable = 0;
  for (const os::Mapping& mapping : os::overlapping(*mappings, range)) {
    if (mapping.writable) writable += mapping.range.overlap(range);
  }
  if (writable == range.bytes) return;
  throw Error(PINLEDGER_INVALID_ARGUMENT,
              concat("the ", format_bytes(range.bytes), " at ", format_address(range.begin),
                     " are not all mapped for writing"));
}

}  // namespace

void register_memory(Slab& slab, Range bytes, driver::Blocking blocking, const os::Procfs& procfs) {
  const driver::PinScope scope(slab.owner->context(), blocking);
  const auto before = read_counters(procfs);
  const auto result =
      scope->cuMemHostRegister(bytes.pointer(), bytes.bytes, driver::kPortableAndMapped);
  if (result == driver::kAlreadyRegistered) {
    throw Error(PINLEDGER_INVALID_ARGUMENT,
                concat("memory at ", format_address(bytes.begin), " is pinned already"));
  }
  driver::check_pin(result, "cuMemHostRegister");
  const auto after = read_counters(procfs);
  slab.pin_was_counted = before && after && bytes.bytes >= kFewestCountedPages * os::page_size() &&
                         minus_or_zero(after->acquired - before->acquired,
                                       after->released - before->released) >= bytes.bytes / 2;
}

Verdict unregister_memory(const Slab& slab, Range bytes, const os::Procfs& procfs) {
  const driver::PinScope scope(slab.owner->context());
  const auto before = read_counters(procfs);
  const bool claims_success = scope->cuMemHostUnregister(bytes.pointer()) == driver::kSuccess;
  const auto after = read_counters(procfs);
  if (!claims_success) return Verdict::still_pinned;
  if (!slab.pin_was_counted || !before || !after) return Verdict::unchecked;
  // Other processes only add to this counter: they can hide a loss, but not make one up.
  return after->released - before->released >= bytes.bytes / 2 ? Verdict::released
                                                               : Verdict::still_pinned;
}

Slab borrow(Range bytes, std::shared_ptr<const driver::Owner> owner, const os::Procfs& procfs) {
  Slab slab;
  slab.backing = owner ? Backing::registered : Backing::pageable;
  slab.owner = std::move(owner);
  slab.borrowed = bytes;
  slab.range = os::whole_pages(bytes);
  require_writable(slab.range, procfs);
  if (slab.owner) register_memory(slab, bytes, driver::Blocking::allowed, procfs);
  identify_mapping(slab, procfs);
  return slab;
}

}  // namespace pinledger::backing
