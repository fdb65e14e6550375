#include "os/cpus.hpp"

#include <sched.h>

#include <mutex>
#include <thread>

#include "base/process_local.hpp"
#include "base/text.hpp"
#include "os/cgroup.hpp"
#include "os/kernel_file.hpp"
#include "os/numa_binding.hpp"
#include "os/worker.hpp"

namespace pinledger::os {
namespace {

std::optional<std::size_t> recent_cpu_quota(const System& system) {
  struct Reading {
    std::mutex mutex;
    std::string procfs;
    Clock::time_point good_until;
    std::optional<std::size_t> quota;
  };
  auto& last = process_local<Reading>();
  const std::lock_guard lock(last.mutex);
  if (last.procfs != system.procfs || Clock::now() >= last.good_until) {
    last.quota = cpu_quota(system);
    last.procfs = system.procfs;
    last.good_until = Clock::now() + std::chrono::seconds(1);
  }
  return last.quota;
}

/// Absent unless that leaves the calling thread some of its CPUs, and not all.
std::optional<cpu_set_t> own_cpus_of_node(int node, const System& system) {
  cpu_set_t cpus;
  if (!has_several_numa_nodes(system.sysfs) || ::sched_getaffinity(0, sizeof cpus, &cpus) != 0) {
    return std::nullopt;
  }
  const std::string folder = numa_node_folder(system.sysfs, static_cast<std::size_t>(node));
  // A list of CPUs is written like a list of nodes.
  const auto listed = parse_numa_nodes(trimmed(read_file(folder + "/cpulist").value_or("")));
  if (!listed) return std::nullopt;
  const int before = CPU_COUNT(&cpus);
  for (std::size_t cpu = 0; cpu < listed->size(); ++cpu) {
    if (!listed->test(cpu)) CPU_CLR(cpu, &cpus);
  }
  const int after = CPU_COUNT(&cpus);
  return after > 0 && after < before ? std::optional(cpus) : std::nullopt;
}

}  // namespace

std::optional<std::size_t> cpu_quota(const System& system) try {
  std::optional<std::size_t> lowest;
  for (const Cgroup& cgroup : CgroupFinder(system).cpu_cgroups(kSelf)) {
    const auto quota = read_cpu_quota(cgroup);
    if (quota && (!lowest || quota < lowest)) lowest = quota;
  }
  return lowest;
} catch (const OutOfDescriptors&) {
  return std::nullopt;
}

std::size_t cpus_in_affinity() noexcept {
  cpu_set_t cpus;
  if (::sched_getaffinity(0, sizeof cpus, &cpus) != 0) return std::thread::hardware_concurrency();
  return static_cast<std::size_t>(CPU_COUNT(&cpus));
}

std::size_t usable_cpus(const System& system) {
  const std::size_t allowed = cpus_in_affinity();
  return std::max<std::size_t>(std::min(allowed, recent_cpu_quota(system).value_or(allowed)), 1);
}

void run_on_numa_node(int node, const System& system, const std::function<void()>& work) {
  std::jthread thread;
  try {
    if (const auto cpus = own_cpus_of_node(node, system)) {
      const SignalsBlocked blocked;
      thread = std::jthread([&work, mask = *cpus] {
        ::sched_setaffinity(0, sizeof mask, &mask);
        work();
      });
    }
  } catch (const std::exception&) {
    // With no thread to spare, the work is done from afar.
  }
  if (!thread.joinable()) work();
}

}  // namespace pinledger::os
