// The CPUs on which the library's own threads may work.
#pragma once

#include <functional>
#include <optional>

#include "os/system.hpp"

namespace pinledger::os {

/// The lowest CPU quota of the process's cgroup and its parents, rounded up to whole CPUs.
/// Absent if there is none, or it can't be read.
std::optional<std::size_t> cpu_quota(const System& system);

/// Of the calling thread.
std::size_t cpus_in_affinity() noexcept;

/// How many threads that this one starts can run at once, by its affinity and the CPU quota. The
/// quota is read at most once a second.
std::size_t usable_cpus(const System& system);

/// Runs `work`, and the threads that it starts, on those of the caller's CPUs that belong to a NUMA
/// node. The caller's own affinity does not change. Where the machine has one node, or the caller
/// may use none of that node's CPUs, `work` simply runs here. It must not throw.
void run_on_numa_node(int node, const System& system, const std::function<void()>& work);

}  // namespace pinledger::os
