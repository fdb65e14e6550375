// Filling memory: the bound on compaction, the CPUs that are used, and where the pages lie.
#include "os/populate.hpp"

#include <gmock/gmock.h>
#include <sched.h>

#include <atomic>
#include <mutex>

#include "os/cpus.hpp"
#include "os/huge_pages.hpp"
#include "os/memory.hpp"
#include "os/numa_placement.hpp"
#include "os/procfs.hpp"
#include "support/fake_node.hpp"

namespace pinledger::test {
namespace {

using namespace std::chrono_literals;
using Method = os::Population::Method;

class Populate : public testing::Test, public FakeNode {
 protected:
  /// Each look at the clock finds it `step` later, and finds one more compaction if `compacts`.
  os::HugePageEffort fill(Method method, std::size_t bytes, std::chrono::milliseconds step,
                          bool compacts, os::HugePageEffort effort = {}) {
    os::System system = files();
    std::mutex mutex;
    int looks = 0;
    root_.write("proc/vmstat", "compact_stall 0\n");
    system.now = [&] {
      const std::lock_guard lock(mutex);
      ++looks;
      if (compacts) root_.write("proc/vmstat", concat("compact_stall ", looks, "\n"));
      return os::Clock::time_point(looks * step);
    };
    const bool is_private = method == Method::private_huge;
    const Range range =
        os::map_guarded(bytes, is_private ? os::Pages::huge_private : os::Pages::small_shared);
    os::populate(range, {.method = method, .effort = &effort}, system);
    EXPECT_EQ(os::bytes_in_memory(range), bytes);
    os::unmap_guarded(range);
    looks_ = looks;
    return effort;
  }

  int looks_ = 0;
};

TEST_F(Populate, SlowCompactionIsGivenUpEarlyAndTheRestIsStillFilled) {
  for (const Method method : {Method::private_huge, Method::shared_huge}) {
    EXPECT_TRUE(fill(method, 128_MiB, 30ms, true).given_up);
    EXPECT_LE(looks_, 2 + 1 + 16) << "each thread finishes only the page that it has begun";
  }
}

TEST_F(Populate, SlownessWithNoCompactionAndFastCompactionAreBorne) {
  EXPECT_FALSE(fill(Method::private_huge, 32_MiB, 30ms, false).given_up);
  EXPECT_FALSE(fill(Method::private_huge, 32_MiB, 0ms, true).given_up);
}

TEST_F(Populate, SmallSlabsShareOneAllowance) {
  os::HugePageEffort effort;
  int slabs = 0;
  for (; slabs < 20 && !effort.given_up; ++slabs) {
    effort = fill(Method::private_huge, 2_MiB, 3ms, true, effort);
  }
  EXPECT_THAT(slabs, testing::AllOf(testing::Gt(2), testing::Lt(10)));
}

TEST_F(Populate, TheLowestCpuQuotaAboveTheProcessBoundsTheThreads) {
  v2("/job/rank", "max", {});
  root_.write("sys/fs/cgroup/job/rank/cpu.max", "max 100000\n");
  EXPECT_EQ(os::cpu_quota(files()), std::nullopt);
  root_.write("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  EXPECT_EQ(os::cpu_quota(files()), 3);
  root_.write("sys/fs/cgroup/job/rank/cpu.max", "50000 100000\n");
  EXPECT_EQ(os::usable_cpus(files()), 1);
}

TEST_F(Populate, TheCpuQuotaOfCgroupV1IsRead) {
  root_.write("proc/self/cgroup", "5:cpu,cpuacct:/job\n4:cpuset:/other\n0::/\n");
  root_.write("proc/self/mountinfo",
              "31 24 0:27 / /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");
  root_.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  root_.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "400000\n");
  root_.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(os::cpu_quota(files()), 4);
}

TEST_F(Populate, WorkRunsOnTheCpusOfTheNodeAndTheCallerKeepsItsOwn) {
  const std::size_t all = os::cpus_in_affinity();
  if (all < 2) GTEST_SKIP() << "there is only one CPU";
  const int cpu = ::sched_getcpu();
  root_.write("sys/devices/system/node/has_memory", "0-2\n");
  root_.write("sys/devices/system/node/node1/cpulist", concat(cpu, "\n"));
  root_.write("sys/devices/system/node/node2/cpulist", "1023\n");
  const auto cpus_for = [&](int node) {
    std::size_t cpus = 0;
    os::run_on_numa_node(node, files(), [&] { cpus = os::cpus_in_affinity(); });
    return cpus;
  };
  EXPECT_EQ(cpus_for(1), 1);
  EXPECT_EQ(cpus_for(2), all) << "none of that node's CPUs is allowed";
  EXPECT_EQ(os::cpus_in_affinity(), all);
}

TEST_F(Populate, APlacementIsUnknownUnlessTheKernelOrTheOnlyNodeTellsIt) {
  const Range untouched = os::map_guarded(4_MiB, os::Pages::small_private);
  root_.write("sys/devices/system/node/has_memory", "0-1\n");
  EXPECT_FALSE(os::NumaPlacement::measure(untouched, files().sysfs).is_known());
  root_.write("sys/devices/system/node/has_memory", "3\n");
  std::map<int, std::uint64_t> by_node;
  os::NumaPlacement::measure(untouched, files().sysfs).add_to(by_node, 1001);
  EXPECT_THAT(by_node, testing::ElementsAre(testing::Pair(3, 1001)));
  os::unmap_guarded(untouched);
}

}  // namespace
}  // namespace pinledger::test
