// The memory and CPU limits of cgroup v1 and v2. Every call that reads may throw OutOfDescriptors.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "os/procfs.hpp"
#include "os/system.hpp"

namespace pinledger::os {

struct Cgroup {
  std::string name;  ///< as in /proc/PID/cgroup
  std::string directory;
  bool v1 = false;
};

class CgroupFinder {
 public:
  explicit CgroupFinder(const System& system);

  /// The memory cgroup of a process and its visible ancestors, innermost first.
  [[nodiscard]] std::vector<Cgroup> memory_cgroups(Pid pid) const;
  /// The same from the text of its cgroup file in procfs.
  [[nodiscard]] std::vector<Cgroup> memory_cgroups_in(std::string_view membership) const;
  /// As memory_cgroups, for the CPU controller.
  [[nodiscard]] std::vector<Cgroup> cpu_cgroups(Pid pid) const;

 private:
  [[nodiscard]] std::vector<Cgroup> cgroups_in(std::string_view membership,
                                               std::string_view controller) const;
  [[nodiscard]] std::string from_the_top(const std::string& name, const std::string& mount_root,
                                         const std::string& mount_directory) const;

  Procfs procfs_;
  std::string sysfs_;
  std::string mounts_;
  mutable std::optional<std::string> namespace_root_;
};

/// The lower of memory.max and memory.high. Past the second the kernel kills nothing, but throttles
/// the cgroup until it has reclaimed enough, and pinned memory can't be reclaimed.
struct CgroupLimit {
  std::uint64_t bytes = 0;
  bool is_high = false;
};
/// Absent if it has none, or it can't be read.
std::optional<CgroupLimit> read_limit(const Cgroup& cgroup);

struct CgroupUse {
  std::uint64_t total = 0;
  std::uint64_t cache = 0;  ///< what the kernel would drop before it killed anything
  std::optional<std::uint64_t> anonymous;
  std::optional<std::uint64_t> shared;
};
std::optional<CgroupUse> read_use(const Cgroup& cgroup);

std::optional<std::uint64_t> read_oom_kills(const Cgroup& cgroup);

/// Rounded up to whole CPUs. Absent if it has none, or it can't be read.
std::optional<std::size_t> read_cpu_quota(const Cgroup& cgroup);

}  // namespace pinledger::os
