// The NUMA nodes to which a process is bound. When those are full the OOM killer strikes, however
// much memory the other nodes have. Every call that reads may throw OutOfDescriptors.
#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <string_view>

#include "os/numa.hpp"
#include "os/procfs.hpp"

namespace pinledger::os {

using NumaNodes = std::bitset<kMostNumaNodes>;

/// From a list such as "0-2,5". Absent if it is none.
std::optional<NumaNodes> parse_numa_nodes(std::string_view list);
/// Such as "0,1,2,5".
std::string format_numa_nodes(const NumaNodes& nodes);

std::string numa_node_folder(const std::string& sysfs, std::size_t node);

struct NumaMemory {
  std::uint64_t total = 0;
  std::uint64_t available = 0;  ///< free, or in a cache that the kernel can drop
};
/// Summed over `nodes`. Absent if one of them can't be read.
std::optional<NumaMemory> read_numa_memory(const std::string& sysfs, const NumaNodes& nodes);

NumaNodes numa_nodes_with_memory(const std::string& sysfs);
/// False also if that can't be read.
bool numa_node_has_memory(const std::string& sysfs, int node);

/// A pool that is given a NUMA node replaces the thread's memory policy while it pins.
enum class NumaPolicy { applies, replaced };

/// The part of `all` that the cpuset and the memory policy of a process allow. Absent if that is
/// all of them. For kSelf the policy is the calling thread's.
std::optional<NumaNodes> find_numa_binding(const Procfs& procfs, Pid pid, const NumaNodes& all,
                                           NumaPolicy policy = NumaPolicy::applies);

}  // namespace pinledger::os
