// Plain resident memory, for machines with no GPU.
#include "backing/backings.hpp"
#include "base/cleanup.hpp"
#include "os/memory.hpp"
#include "os/numa.hpp"

namespace pinledger::backing {

void make_pageable(Slab& slab, std::size_t bytes, const Placement& placement,
                   const os::Procfs& procfs) {
  const bool shared = placement.fork == Fork::share;
  slab.range = os::map_guarded(bytes, shared ? os::Pages::small_shared : os::Pages::huge_private);
  Cleanup unmap([&] { os::unmap_guarded(slab.range); });
  apply_fork_option(slab, placement.fork);
  os::prefer_numa_node(slab.range, placement.numa_node);
  os::populate(slab.range);
  if (shared) identify_mapping(slab, procfs);
  unmap.cancel();
}

Verdict release_pageable(const Slab& slab, const os::Procfs& /*procfs*/) {
  discard_remains(slab);
  return Verdict::released;  // by the kernel itself, with no driver in between
}

}  // namespace pinledger::backing
