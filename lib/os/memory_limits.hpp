// The room that is left under each memory limit. The pool, its record, the report and the metrics
// all take it from here. Every call may throw OutOfDescriptors.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "os/cgroup.hpp"
#include "os/numa_binding.hpp"

namespace pinledger::os {

/// What the pools under a limit hold that the kernel's figures may not show.
struct PoolUse {
  /// Being pinned now, or in `vmm` slabs, which the kernel charges to no cgroup.
  std::uint64_t unseen = 0;
  /// All that they hold or are pinning. The kernel's figures may lag, but use is at least this.
  std::uint64_t total = 0;
};

struct MemoryLimit {
  enum class Kind { node, cgroup, numa };

  Kind kind = Kind::node;
  std::string source;  ///< such as "the node", "cgroup /a/b" or "NUMA node 1"
  std::uint64_t bytes = 0;
  /// What can still be pinned. Cache that the kernel would drop counts as room, and so does ZFS's
  /// cache above its minimum. Absent if the use can't be read.
  std::optional<std::uint64_t> room;
  PoolUse pools;                           ///< already taken off `room`
  std::optional<std::uint64_t> anonymous;  ///< in use under it, by all processes
  std::optional<std::uint64_t> shared;
  std::optional<std::uint64_t> hugetlb;  ///< set aside on the node, whether in use or not
};

/// Absent if meminfo can't be read.
std::optional<MemoryLimit> read_node_limit(const System& system, PoolUse pools = {});
MemoryLimit read_cgroup_limit(const Cgroup& cgroup, CgroupLimit limit, PoolUse pools = {});
/// For a process that is bound to `nodes`, out of `all`. Absent if they can't be read.
std::optional<MemoryLimit> read_numa_limit(const System& system, const NumaNodes& nodes,
                                           const NumaNodes& all, PoolUse pools = {});

/// The limits that apply to the calling thread: the node's RAM, the limits of its cgroups, and the
/// NUMA nodes to which it is bound. Each call reads them anew. Not thread-safe.
class MemoryLimits {
 public:
  explicit MemoryLimits(System system) : system_(std::move(system)), procfs_(system_.procfs) {}

  /// The processes that share a limit, or would if one were set.
  struct Scope {
    MemoryLimit::Kind kind = MemoryLimit::Kind::node;
    /// Files or folders of the kernel's that all of those processes can open.
    std::vector<std::string> paths;
  };
  /// Is called for each limit, just before the use under it is read.
  using PoolUseIn = std::function<PoolUse(const Scope&)>;

  /// Finds out in which cgroups and on which NUMA nodes the thread is now.
  const std::vector<Scope>& locate(NumaPolicy policy = NumaPolicy::applies);
  /// The limits of the scopes that locate() last found. Never empty.
  [[nodiscard]] std::vector<MemoryLimit> read(const PoolUseIn& pool_use_in) const;

  /// Of the node and the cgroups. A NUMA binding can differ from one thread to the next.
  static const MemoryLimit& lowest_of(const std::vector<MemoryLimit>& limits);
  [[nodiscard]] MemoryLimit lowest();
  /// The one with the least room left, for a process that has that much in `vmm` slabs.
  [[nodiscard]] MemoryLimit tightest(std::uint64_t vmm_bytes = 0);

 private:
  System system_;
  Procfs procfs_;
  std::optional<NumaNodes> numa_nodes_;
  std::optional<NumaNodes> binding_;
  std::string membership_;
  std::vector<Cgroup> cgroups_;  // outermost first
  std::vector<Scope> scopes_;    // the node, each of cgroups_, and then any binding_
};

}  // namespace pinledger::os
