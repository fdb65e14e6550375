// Pinned memory of unmodified programs, from their mappings. docs/leaks.md gives the evidence.
#include <set>

#include "audit/pinned_mappings.hpp"
#include "audit/survey_steps.hpp"

namespace pinledger::audit {
namespace {

// What one context maps for itself, on driver 580.
constexpr std::uint64_t kDriverAllocated = 10_MiB;
constexpr std::uint64_t kDriverUnpaged = 72_MiB;

/// The driver can't pin a file on disk for writing, so only those in memory count.
bool may_be_registered(const os::Mapping& mapping) {
  const auto under = [&](std::string_view folder) { return mapping.path.starts_with(folder); };
  return mapping.range.bytes >= 1_MiB && !file_name_of(mapping).starts_with("pinledger") &&
         !is_slab_file(mapping) &&
         (under("/dev/shm/") || under("/memfd:") || under("/SYSV") || under("/dev/hugepages") ||
          under("/anon_hugepage"));
}

std::uint64_t count_contexts(const os::Mappings& mappings) {
  std::set<std::string_view> gpus;
  for (const os::Mapping& mapping : mappings) {
    const std::string_view name = file_name_of(mapping);
    if (name.starts_with("nvidia") &&
        name.find_first_not_of("0123456789", 6) == std::string::npos &&
        mapping.range.bytes >= kDriverChunk) {
      gpus.insert(name);
    }
  }
  return std::max<std::size_t>(gpus.size(), 1);
}

/// Takes up to `bytes` out of `from`, and returns the rest of them.
std::uint64_t take(std::uint64_t bytes, std::uint64_t& from) {
  const std::uint64_t taken = std::min(bytes, from);
  from -= taken;
  return bytes - taken;
}

OutsidePools estimate(const os::Mappings& mappings, const Process& process) {
  const PoolSlabs slabs(process);
  OutsidePools outside;
  std::uint64_t chunks = 0;
  for (const os::Mapping& mapping : host_allocations(mappings)) {
    (mapping.range.bytes == kDriverChunk ? chunks : outside.allocated) +=
        slabs.bytes_outside(mapping);
  }
  std::uint64_t slab_files = 0;  // that no ledger lists
  for (const os::Mapping& mapping : mappings) {
    if (is_slab_file(mapping)) slab_files += slabs.bytes_outside(mapping);
    if (file_name_of(mapping) == "nvidiactl") outside.unpaged += slabs.bytes_outside(mapping);
    if (may_be_registered(mapping) && slabs.bytes_outside(mapping) == mapping.range.bytes) {
      outside.shared_files.push_back(mapping);
    }
  }
  const SlabSums unlisted = process.unlisted();
  take(take(unlisted.reserved(Backing::host_alloc), outside.allocated), chunks);
  take(unlisted.reserved(Backing::vmm), outside.unpaged);
  outside.allocated += minus_or_zero(slab_files, unlisted.reserved(Backing::huge_pages));

  const std::uint64_t contexts = count_contexts(mappings);
  outside.driver_allocated = std::min(chunks, contexts * kDriverAllocated);
  outside.allocated += chunks - outside.driver_allocated;
  outside.driver_unpaged = std::min(outside.unpaged, contexts * kDriverUnpaged);
  outside.unpaged -= outside.driver_unpaged;

  // Only their addresses could tell whether these are in what is left. No sum may have them twice.
  const std::uint64_t unplaced = unlisted.reserved(Backing::registered) +
                                 unlisted.reserved(Backing::pageable) + unlisted.unreleased;
  outside.in_doubt =
      (unplaced > 0 || process.has_unread_ledger) && outside.allocated + outside.unpaged > 0;
  take(unplaced, outside.allocated);
  return outside;
}

}  // namespace

void add_cuda_processes(const ProcessSamples& samples, ProcessesByPid& processes) {
  for (const ProcessSample& seen : samples.everyone) {
    if (seen.has_context) {
      Process& process = processes[seen.pid];
      process.outside = estimate(samples.mappings.at(seen.pid), process);
    } else if (seen.maps_readable && processes.contains(seen.pid)) {
      processes[seen.pid].outside.emplace();
    }
  }
}

}  // namespace pinledger::audit
