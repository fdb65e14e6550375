#include "slabs/range_need.hpp"

#include "base/text.hpp"
#include "os/hugetlb.hpp"
#include "os/memory.hpp"

namespace pinledger::slabs {

Budget::Need need_for_range(Range pages, const os::System& system) {
  Budget::Need need{pages.bytes, pages.bytes, os::page_size(), os::bytes_in_memory(pages)};
  // Reading maps takes time in proportion to the process, which many small pins can't afford.
  if (!Room::is_large(pages.bytes - need.in_memory_already)) return need;
  const auto mappings = os::Procfs(system.procfs).mappings(os::kSelf).value_or(os::Mappings{});
  for (const os::Mapping& mapping : os::overlapping(mappings, pages)) {
    const Range part{std::max(pages.begin, mapping.range.begin), pages.overlap(mapping.range)};
    if (os::is_hugetlb(mapping, system)) {
      need.in_memory_already += part.bytes - os::bytes_in_memory(part);
    } else if (mapping.shared && part == pages) {
      need.shared_file =
          concat(mapping.file.device, " ", mapping.file.inode, " ",
                 mapping.offset + (part.begin - mapping.range.begin), " ", part.bytes);
    }
  }
  need.in_memory_already = std::min(need.in_memory_already, pages.bytes);
  return need;
}

Budget::Need need_for_region(const backing::RegionMemory& memory) {
  const std::size_t bytes = os::whole_pages(memory.range()).bytes;
  return {bytes, bytes, os::page_size(), std::min(memory.bytes_in_memory(), bytes),
          memory.shared_identity()};
}

}  // namespace pinledger::slabs
