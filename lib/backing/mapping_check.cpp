#include <new>

#include "backing/backings.hpp"
#include "os/memory.hpp"

namespace pinledger::backing {

void apply_fork_option(Slab& slab, Fork fork) noexcept {
  // A fork on another thread may have come between the mapping and the advice.
  slab.hidden_from_children =
      fork == Fork::hide && os::hide_from_children(slab.range) && !slab.forks.saw_fork();
}

void identify_mapping(Slab& slab, const os::Procfs& procfs) noexcept {
  try {
    const auto mappings = procfs.mappings(os::kSelf);
    if (!mappings) return;
    const auto found = os::overlapping(*mappings, slab.range);
    if (found.empty() || !found.front().shared) return;
    const os::Mapping& first = found.front();
    if (first.range.begin > slab.range.begin || found.back().file != first.file) return;
    slab.file = first.file;
    slab.file_offset = first.offset + (slab.range.begin - first.range.begin);
  } catch (const std::bad_alloc&) {
    // The slab is good; its release will count as unchecked.
  }
}

Verdict check_mapping(const Slab& slab, const os::Procfs& procfs) noexcept {
  try {
    const auto mappings = slab.file != os::FileId{} ? procfs.mappings(os::kSelf) : std::nullopt;
    if (!mappings) return Verdict::unchecked;
    return os::maps_file(*mappings, slab.range, slab.file) ? Verdict::still_mapped
                                                           : Verdict::released;
  } catch (const std::bad_alloc&) {
    return Verdict::unchecked;
  }
}

}  // namespace pinledger::backing
