#include "backing/kind.hpp"

#include <new>

#include "os/memory.hpp"
#include "os/procfs.hpp"

namespace pinledger::backing {

std::size_t Traits::size_unit() const { return std::max(unit, os::page_size()); }

Slab Kind::make(const Order& order, const os::System& system) const {
  Slab slab;
  slab.kind = this;
  if (traits.needs_owner) {
    driver::refuse_if_exiting();
    slab.owner = order.owner;
  }
  fill(slab, order, system);
  if (!slab.numa.is_known()) slab.numa = os::NumaPlacement::measure(slab.range, system.sysfs);
  return slab;
}

Verdict Kind::check(const Slab& slab, const os::System& system) const noexcept try {
  if (slab.file == os::FileId{}) return Verdict::unchecked;
  const auto mappings = os::Procfs(system.procfs).own_mappings_in(slab.range);
  if (!mappings) return Verdict::unchecked;
  return os::maps_file(*mappings, slab.range, slab.file) ? Verdict::still_mapped
                                                         : Verdict::released;
} catch (const std::bad_alloc&) {
  return Verdict::unchecked;
}

const Kind& kind_of(Backing backing, Fork fork) {
  if (backing == Backing::automatic) return host_alloc();
  // Each fork would copy private pinned memory whole.
  if (backing == Backing::huge_pages && fork == Fork::share) return shared_huge_pages();
  for (const Kind* kind : {&host_alloc(), &huge_pages(), &vmm()}) {
    if (kind->traits.label == backing) return *kind;
  }
  return pageable();
}

}  // namespace pinledger::backing
