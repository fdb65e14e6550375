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
  return slab;
}

Verdict Kind::check(const Slab& slab, const os::System& system) noexcept try {
  if (slab.file == os::FileId{}) return Verdict::unchecked;
  const auto mappings = os::Procfs(system.procfs).own_mappings_in(slab.range);
  if (!mappings) return Verdict::unchecked;
  return os::maps_file(*mappings, slab.range, slab.file) ? Verdict::still_mapped
                                                         : Verdict::released;
} catch (const std::bad_alloc&) {
  return Verdict::unchecked;
}

const Kind& kind_of(Backing backing) {
  for (const Kind* kind : {&host_alloc(), &huge_pages(), &vmm()}) {
    if (kind->traits.label == backing) return *kind;
  }
  return pageable();
}

}  // namespace pinledger::backing
