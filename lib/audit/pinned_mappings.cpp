#include "audit/pinned_mappings.hpp"

#include "os/memory_file.hpp"

namespace pinledger::audit {

os::Mappings host_allocations(const os::Mappings& mappings) {
  const auto aligned = [](const os::Mapping& m) {
    return (m.range.begin - m.offset) % kDriverChunk == 0;
  };
  os::Mappings found;
  std::copy_if(mappings.begin(), mappings.end(), std::back_inserter(found),
               [](const os::Mapping& m) { return m.path == kHostAllocationPath; });
  if (std::any_of(found.begin(), found.end(),
                  [&](const auto& m) { return m.range.bytes == kDriverChunk && aligned(m); })) {
    std::erase_if(found,
                  [&](const auto& m) { return !aligned(m) && m.range.bytes != kDriverChunk; });
  }
  return found;
}

bool is_slab_file(const os::Mapping& mapping) {
  return os::is_memory_file_named(mapping.path, os::kSlabFileName);
}

bool is_region_file(const os::Mapping& mapping) {
  return os::is_memory_file_named(mapping.path, os::kRegionFileName);
}

os::Mappings inheritable_pins(const os::Mappings& mappings) {
  os::Mappings found = host_allocations(mappings);
  std::ranges::copy_if(mappings, std::back_inserter(found), is_slab_file);
  std::ranges::copy_if(mappings, std::back_inserter(found), is_region_file);
  return found;
}

PoolSlabs::PoolSlabs(const Process& process) {
  for (const FoundLedger& found : process.ledgers) {
    for (const auto& slab : found.books.slabs) by_begin_.emplace(slab.range.begin, slab);
  }
}

std::uint64_t PoolSlabs::bytes_outside(const os::Mapping& mapping) const {
  std::uint64_t left = mapping.range.bytes;
  auto entry = by_begin_.lower_bound(mapping.range.begin);
  if (entry != by_begin_.begin()) --entry;
  for (; entry != by_begin_.end() && entry->first < mapping.range.end(); ++entry) {
    const ledger::SlabRow& slab = entry->second;
    if (slab.file != mapping.file && slab.file != os::FileId{}) continue;
    left = minus_or_zero(left, slab.range.overlap(mapping.range));
  }
  return left;
}

}  // namespace pinledger::audit
