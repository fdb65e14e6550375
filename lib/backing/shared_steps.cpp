#include "backing/shared_steps.hpp"

#include <new>

#include "base/cleanup.hpp"
#include "os/numa.hpp"
#include "os/procfs.hpp"

namespace pinledger::backing {

void map_resident(Slab& slab, const Order& order, os::Population how, Fork fork,
                  const os::System& system) {
  // A slab that is smaller than a huge page gets none, and is not rounded up to one.
  const std::size_t huge_page = os::huge_page_size(system.sysfs);
  using enum os::Population::Method;
  const bool gets_huge_pages = how.method != shared && order.bytes >= huge_page;
  const std::size_t stride = std::max(gets_huge_pages ? huge_page : 0, os::kSlabAlignment);
  const auto pages = how.method == private_huge ? os::Pages::huge_private : os::Pages::small_shared;
  slab.range = os::map_guarded(order.bytes, pages, stride, how.file);
  Cleanup unmap([&] { os::unmap_guarded(slab.range); });
  // Before the first touch, so that no fork can copy a page.
  apply_fork_option(slab, fork);
  os::prefer_numa_node(slab.range, order.numa_node);
  how.numa_node = order.numa_node;
  how.effort = order.huge_page_effort;
  os::populate(slab.range, how, system);
  unmap.cancel();
}

void apply_fork_option(Slab& slab, Fork fork) noexcept {
  // A fork on another thread may have come between the mapping and the advice.
  slab.hidden_from_children =
      fork == Fork::hide && os::hide_from_children(slab.range) && !slab.forks.saw_fork();
}

void identify_mapping(Slab& slab, const os::System& system) noexcept try {
  const auto found = os::Procfs(system.procfs).own_mappings_in(slab.range);
  if (!found || found->empty() || !found->front().shared) return;
  const os::Mapping& first = found->front();
  if (first.range.begin > slab.range.begin || found->back().file != first.file) return;
  slab.file = first.file;
  slab.file_offset = first.offset + (slab.range.begin - first.range.begin);
} catch (const std::bad_alloc&) {
  // The slab is good; its release will count as unchecked.
}

}  // namespace pinledger::backing
