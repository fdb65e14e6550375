// One look at every process, from maps and status alone, which walk no page table.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "os/memory.hpp"
#include "os/procfs.hpp"

namespace pinledger::audit {

/// The driver pins for itself, and for small allocations, in mappings of this size.
inline constexpr std::size_t kDriverChunk = os::kSlabAlignment;
/// How maps names cudaHostAlloc's memory, and any other shared anonymous mapping.
inline constexpr std::string_view kHostAllocationPath = "/dev/zero (deleted)";

struct ProcessSample {
  os::Pid pid = 0;
  std::optional<os::Pid> parent;
  std::optional<std::uint64_t> anonymous_bytes;
  std::optional<std::uint64_t> shared_bytes;
  std::optional<std::uint64_t> file_bytes;
  std::optional<std::uint64_t> rdma_bytes;  ///< VmPin

  bool maps_readable = false;
  /// Its maps are not for this user, and it has a pool or enough memory to be using CUDA.
  bool forbidden = false;
  bool has_context = false;
};

struct ProcessSamples {
  std::vector<ProcessSample> everyone;  ///< by rising pid; empty if procfs can't be listed
  /// The shared, writable mappings of those that map a ledger or a file of the driver's.
  std::map<os::Pid, os::Mappings> mappings;

  [[nodiscard]] const ProcessSample* find(os::Pid pid) const;
};

ProcessSamples sample_processes(const os::Procfs& procfs, std::optional<os::Pid> only);

/// The name of the mapped file, without its folder and " (deleted)".
std::string_view file_name_of(const os::Mapping& mapping);
bool maps_file_named(const os::Mappings& mappings, std::string_view name);

}  // namespace pinledger::audit
