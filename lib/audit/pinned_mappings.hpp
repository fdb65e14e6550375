// Which mappings are pinned memory, and whose. docs/leaks.md gives the evidence.
#pragma once

#include "audit/survey.hpp"

namespace pinledger::audit {

/// The mappings that look like cudaHostAlloc's. Any shared anonymous mapping does, but where the
/// driver is seen to align its own, one that is not aligned is the program's.
os::Mappings host_allocations(const os::Mappings& mappings);

/// Whether it is a pool's slab of shared huge pages, which has a name of its own.
bool is_slab_file(const os::Mapping& mapping);

bool is_region_file(const os::Mapping& mapping);

/// All that a forked child can keep in memory after its maker has freed it.
os::Mappings inheritable_pins(const os::Mappings& mappings);

/// The slabs of a process's pools, to be taken out of its mappings.
class PoolSlabs {
 public:
  explicit PoolSlabs(const Process& process);
  [[nodiscard]] std::uint64_t bytes_outside(const os::Mapping& mapping) const;

 private:
  std::multimap<Address, ledger::SlabRow> by_begin_;
};

}  // namespace pinledger::audit
