#include "backing/slab.hpp"

#include "backing/backings.hpp"
#include "os/memory.hpp"

namespace pinledger::backing {

SizeRule size_rule(Backing backing) {
  switch (backing) {
    // Below 2 MiB the driver packs allocations into one mapping, which could not be checked.
    case Backing::host_alloc:
      return {os::page_size(), os::kHugePageSize};
    case Backing::huge_pages:
    case Backing::vmm:
      return {os::kHugePageSize, os::kHugePageSize};
    default:
      return {os::page_size(), os::page_size()};
  }
}

Slab make(Backing backing, std::size_t bytes, const Placement& placement,
          const os::Procfs& procfs) {
  Slab slab;
  slab.backing = backing;
  if (backing != Backing::pageable) {
    driver::refuse_if_exiting();
    slab.owner = placement.owner;
  }
  switch (backing) {
    case Backing::host_alloc:
      make_host_alloc(slab, bytes, placement, procfs);
      break;
    case Backing::huge_pages:
      make_huge_pages(slab, bytes, placement, procfs);
      break;
    case Backing::vmm:
      make_vmm(slab, bytes, placement, procfs);
      break;
    default:
      make_pageable(slab, bytes, placement, procfs);
  }
  return slab;
}

Verdict release(const Slab& slab, const os::Procfs& procfs) {
  switch (slab.backing) {
    case Backing::host_alloc:
      return release_host_alloc(slab, procfs);
    case Backing::huge_pages:
      return release_huge_pages(slab, procfs);
    case Backing::vmm:
      return release_vmm(slab, procfs);
    case Backing::registered:
      return unregister_memory(slab, slab.borrowed, procfs);
    default:
      return release_pageable(slab, procfs);
  }
}

void discard_remains(const Slab& slab) noexcept {
  const bool own_mapping = slab.backing == Backing::huge_pages || slab.backing == Backing::pageable;
  if (own_mapping && slab.borrowed.bytes == 0) os::unmap_guarded(slab.range);
}

}  // namespace pinledger::backing
