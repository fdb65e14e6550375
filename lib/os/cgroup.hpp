// The memory controller of cgroup v1 and v2.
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

 private:
  [[nodiscard]] std::string from_the_top(const std::string& name, const std::string& mount_root,
                                         const std::string& mount_directory) const;

  Procfs procfs_;
  std::string sysfs_;
  std::string mounts_;
  mutable std::optional<std::string> namespace_root_;
};

/// Absent if it has none, or it can't be read.
std::optional<std::uint64_t> read_limit(const Cgroup& cgroup);

struct CgroupUse {
  std::uint64_t total = 0;
  std::uint64_t cache = 0;  ///< what the kernel would drop before it killed anything
  std::optional<std::uint64_t> anonymous;
  std::optional<std::uint64_t> shared;

  [[nodiscard]] std::uint64_t room_under(std::uint64_t limit) const {
    return minus_or_zero(limit, minus_or_zero(total, cache));
  }
};
std::optional<CgroupUse> read_use(const Cgroup& cgroup);

std::optional<std::uint64_t> read_oom_kills(const Cgroup& cgroup);

}  // namespace pinledger::os
