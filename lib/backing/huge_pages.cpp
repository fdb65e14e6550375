// Huge pages of our own, registered with the driver. Most of a pin's time goes on making pages, and
// here that happens on many threads, while the driver is free to serve others.
#include "backing/backings.hpp"
#include "base/cleanup.hpp"
#include "os/memory.hpp"
#include "os/numa.hpp"

namespace pinledger::backing {

void make_huge_pages(Slab& slab, std::size_t bytes, const Placement& placement,
                     const os::Procfs& procfs) {
  slab.range = os::map_guarded(bytes, os::Pages::huge_private);
  Cleanup unmap([&] { os::unmap_guarded(slab.range); });
  // Before the first touch, so that no fork can copy a page.
  apply_fork_option(slab, Fork::hide);
  os::prefer_numa_node(slab.range, placement.numa_node);
  os::populate(slab.range);
  register_memory(slab, slab.range, placement.blocking, procfs);
  unmap.cancel();
}

Verdict release_huge_pages(const Slab& slab, const os::Procfs& procfs) {
  const Verdict verdict = unregister_memory(slab, slab.range, procfs);
  // Unmapping pages that are still pinned would free nothing, and hide them from the process's RSS.
  if (verdict != Verdict::still_pinned) os::unmap_guarded(slab.range);
  return verdict;
}

}  // namespace pinledger::backing
