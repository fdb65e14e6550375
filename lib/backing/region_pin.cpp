#include "backing/region_pin.hpp"

#include <pinledger/error.hpp>

#include "backing/registration.hpp"
#include "base/cleanup.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "os/numa.hpp"

namespace pinledger::backing {
namespace {

/// The driver takes about 1.5 ms to register this much.
constexpr std::size_t kUsualPart = 64_MiB;

std::size_t part_size(std::size_t bytes, std::size_t stride) {
  if (stride == 0 || stride >= bytes) return bytes;
  return std::max<std::size_t>(kUsualPart / stride, 1) * stride;
}

/// The part that starts `offset` bytes into the region.
Range part_at(const Slab& slab, std::size_t offset) {
  return {slab.borrowed.begin + offset, std::min(slab.part_bytes, slab.borrowed.bytes - offset)};
}

void register_part(Slab& slab, Range part, const os::System& system) try {
  const bool all_were_counted = part.begin == slab.borrowed.begin || slab.pin_was_counted;
  register_memory(slab, part, driver::Blocking::allowed, system);
  // The counter is not read for a small last part, here or at its release.
  if (part.begin != slab.borrowed.begin && !is_countable(part)) slab.pin_was_counted = true;
  slab.pin_was_counted &= all_were_counted;
  slab.registration = 0;  // each part has its own, and no other code knows where they begin
} catch (const Error& error) {
  constexpr std::size_t kRefusedBySomeDrivers = 512_GiB;
  if (error.status() != PINLEDGER_PIN_REFUSED || part.bytes < kRefusedBySomeDrivers) throw;
  throw Error(error.status(),
              concat(error.what(), "; give the region a stride, so that it is pinned in parts"));
}

void undo_parts(const Slab& slab, std::size_t bytes, const os::System& system) noexcept {
  try {
    if (bytes == 0 || unregister_parts(slab, bytes, system) != Verdict::still_pinned) return;
    warn("the driver has kept part of a region whose pinning was given up");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a reset or the exit ends them
  }
}

}  // namespace

void pin_region(Slab& slab, const RegionPin& pin, const Order& order, const os::System& system) {
  const std::size_t bytes = slab.borrowed.bytes;
  const bool registers = slab.kind->traits.needs_owner;
  slab.part_bytes = part_size(bytes, pin.stride);
  std::size_t filled = 0;
  std::size_t registered = 0;
  const auto take_step = [&] {
    if (pin.is_cancelled()) throw Error(PINLEDGER_CANCELLED, "the region's pinning was cancelled");
    // The two take about as long as each other.
    pin.progress = static_cast<double>(filled + registered) / static_cast<double>(2 * bytes);
  };
  os::prefer_numa_node(slab.range, order.numa_node);
  Cleanup undo([&] { undo_parts(slab, registered, system); });
  while (filled < bytes) {
    take_step();
    const Range batch{slab.range.begin + filled,
                      std::min(pin.memory.batch_bytes(), slab.range.bytes - filled)};
    pin.memory.fill(batch, {.numa_node = order.numa_node, .spares_cpus = slab.part_bytes < bytes},
                    pin.is_cancelled, system);
    filled = std::min(filled + batch.bytes, bytes);
    while (registers && registered < bytes &&
           registered + part_at(slab, registered).bytes <= filled) {
      take_step();
      const Range part = part_at(slab, registered);
      register_part(slab, part, system);
      registered += part.bytes;
    }
  }
  undo.cancel();
}

Verdict unregister_parts(const Slab& slab, std::size_t bytes, const os::System& system) {
  // The first part stands for the region, since the last may be too small to check.
  Verdict verdict = unregister_memory(slab, part_at(slab, 0), system);
  for (std::size_t offset = slab.part_bytes; offset < bytes; offset += slab.part_bytes) {
    const Verdict own = unregister_memory(slab, part_at(slab, offset), system);
    if (own == Verdict::still_pinned) verdict = own;
  }
  return verdict;
}

}  // namespace pinledger::backing
