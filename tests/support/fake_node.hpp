#pragma once

#include "base/text.hpp"
#include "os/system.hpp"
#include "pinledger/units.hpp"
#include "support/temp_dir.hpp"

namespace pinledger::test {

/// Fixture files in place of procfs and sysfs. At first it is a large node with no cgroups.
class FakeNode {
 public:
  FakeNode() {
    root_.link("proc/self/smaps", "/proc/self/smaps");
    root_.link("proc/self/maps", "/proc/self/maps");
    node(512_GiB, 500_GiB);
  }
  [[nodiscard]] os::System files() const { return {root_.path("proc"), root_.path("sys")}; }

  void node(std::size_t total, std::size_t available, std::size_t hugetlb = 0) const {
    root_.write(
        "proc/meminfo",
        concat("MemTotal: ", total / 1024, " kB\nMemFree: 1 kB\nMemAvailable: ", available / 1024,
               " kB\nAnonPages: 1024 kB\nShmem: 1024 kB\nHugetlb: ", hugetlb / 1024, " kB\n"));
  }
  void zfs(std::size_t size, std::size_t minimum) const {
    root_.write("proc/spl/kstat/zfs/arcstats",
                concat("13 1 0x01 116 31552 31649 81716\nname   type data\nc_min   4   ", minimum,
                       "\nc_max   4   1\nsize   4   ", size, "\ndata_size   4   1\n"));
  }
  void numa_node(int number, std::size_t total, std::size_t free, std::size_t cache = 0) const {
    const auto line = [&](const char* key, std::size_t bytes) {
      return concat("Node ", number, " ", key, ":   ", bytes / 1024, " kB\n");
    };
    root_.write(concat("sys/devices/system/node/node", number, "/meminfo"),
                line("MemTotal", total) + line("MemFree", free) + line("Inactive(file)", cache) +
                    line("Inactive(anon)", total - free - cache));
  }
  void cpuset(const std::string& nodes, const std::string& process = "self") const {
    root_.write(concat("proc/", process, "/status"), concat("Mems_allowed_list:\t", nodes, "\n"));
  }

  struct Use {
    std::size_t anonymous = 0;
    std::size_t shared = 0;
    std::size_t cache = 0;
    [[nodiscard]] std::string total() const { return concat(anonymous + shared + cache); }
  };
  /// Also puts the process into /job/rank.
  void v2(const std::string& cgroup, const std::string& limit, Use use) const {
    root_.write("proc/self/cgroup", "0::/job/rank\n");
    root_.write("proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
    const std::string folder = "sys/fs/cgroup" + cgroup;
    root_.write(folder + "/memory.max", limit + "\n");
    root_.write(folder + "/memory.current", use.total());
    root_.write(folder + "/memory.stat",
                concat("anon ", use.anonymous, "\nfile ", use.cache + use.shared, "\nshmem ",
                       use.shared, "\ninactive_file ", use.cache, "\nactive_file 0\n"));
  }
  /// As Docker mounts it: the container's own cgroup is the top of the mount.
  void v1(std::size_t limit, Use use) const {
    root_.write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/\n");
    root_.write("proc/self/mountinfo",
                "31 24 0:27 /docker/abc /sys/fs/cgroup/memory ro master:9 - cgroup cgroup "
                "rw,memory\n");
    root_.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    root_.write("sys/fs/cgroup/memory/memory.usage_in_bytes", use.total());
    root_.write("sys/fs/cgroup/memory/memory.stat",
                concat("hierarchical_memory_limit ", limit, "\ntotal_cache ",
                       use.cache + use.shared, "\ntotal_active_file ", use.cache, "\n"));
  }

 protected:
  TempDir root_;
};

}  // namespace pinledger::test
