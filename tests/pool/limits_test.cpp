// Scenario 15: the memory limits of the node and of cgroups, from fixture files.
#include "base/text.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using testing::StartsWith;

class Limits : public AnyDriverTest {
 protected:
  Limits() {
    system_.procfs = root_.path("proc");
    system_.sysfs = root_.path("sys");
    root_.link("proc/self/maps", "/proc/self/maps");
    root_.link("proc/self/smaps", "/proc/self/smaps");
    node(512_GiB, 500_GiB);
  }
  void node(std::size_t total, std::size_t available) const {
    root_.write("proc/meminfo", concat("MemTotal: ", total / 1024, " kB\nMemFree: 1 kB\n",
                                       "MemAvailable: ", available / 1024, " kB\n"));
  }
  struct Use {
    std::size_t anonymous = 0;
    std::size_t shared = 0;
    std::size_t cache = 0;
    [[nodiscard]] std::string total() const { return concat(anonymous + shared + cache); }
  };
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

  TempDir root_;
};

TEST_F(Limits, TheDefaultBudgetFollowsTheLowestLimit) {
  node(10_GiB, 9_GiB);
  EXPECT_EQ(pool_on_system({}).stats().budget_bytes, 9_GiB);
  v1(1000_MiB, {});
  EXPECT_EQ(pool_on_system({}).stats().budget_bytes, 900_MiB);
  v2("/job/rank", "max", {});
  v2("/job", concat(500_MiB), {});
  Pool pool = pool_on_system({});
  EXPECT_THAT(allocation_error(pool, 451_MiB),
              HasSubstr("budget of 450 MiB (90% of the 500 MiB of cgroup /job)"));
  const ScopedVariable options("PINLEDGER_OPTIONS", "budget=50%");
  EXPECT_EQ(pool_on_system({}).stats().budget_bytes, 250_MiB);
}

TEST_F(Limits, GrowthStopsShortOfTheRoomLeftUnderAParent) {
  v2("/job/rank", concat(4_GiB), {});
  v2("/job", concat(1000_MiB), {.anonymous = 500_MiB, .shared = 400_MiB});
  Pool pool = pool_on_system({});
  EXPECT_THAT(allocation_error(pool, 60_MiB),
              AllOf(StartsWith("out_of_memory"),
                    HasSubstr("cgroup /job has 100 MiB of room left under its limit of 1000 MiB, "
                              "and 50 MiB is kept as headroom")));
  EXPECT_EQ(pool.stats().pins, 0);
  EXPECT_EQ(allocation_error(pool, 40_MiB), "no error");
}

TEST_F(Limits, CacheCountsAsRoomAndSharedMemoryDoesNot) {
  for (const bool unified : {false, true}) {
    const auto error_with = [&](Use use) {
      unified ? v2("/job/rank", concat(1000_MiB), use) : v1(1000_MiB, use);
      Pool pool = pool_on_system({});
      return allocation_error(pool, 100_MiB);
    };
    EXPECT_EQ(error_with({.anonymous = 100_MiB, .cache = 895_MiB}), "no error");
    EXPECT_THAT(error_with({.anonymous = 100_MiB, .shared = 895_MiB}), StartsWith("out_of_memory"));
  }
}

TEST_F(Limits, TheNodesOwnRoomIsCheckedAtEachGrowth) {
  Pool pool = pool_on_system({});
  const Buffer first = pool.allocate(10_MiB);
  node(512_GiB, 4_GiB);
  EXPECT_THAT(allocation_error(pool, 10_MiB), HasSubstr("the node has 4 GiB of room left"));
}

TEST_F(Limits, VmmMemoryTakesRoomThoughTheCgroupDoesNotShowIt) {
  v2("/job/rank", concat(200_MiB), {.anonymous = 100_MiB});
  Pool pool = pool_on_system({.backing = Backing::vmm});
  const Buffer first = pool.allocate(64_MiB);
  EXPECT_THAT(allocation_error(pool, 64_MiB), HasSubstr("has 36 MiB of room left"));
}

TEST_F(Limits, LowRoomIsWarnedOfOnceWithTheTopTags) {
  v2("/job/rank", concat(1000_MiB), {});
  Pool pool = pool_on_system({});
  const Buffer first = pool.allocate(20_MiB, pool.tag("loader"));
  EXPECT_THAT(log_.lines(), IsEmpty());
  v2("/job/rank", concat(1000_MiB), {.anonymous = 900_MiB});
  const Buffer second = pool.allocate(20_MiB);
  const Buffer third = pool.allocate(20_MiB);
  EXPECT_THAT(log_.lines(), ElementsAre(AllOf(HasSubstr("running low"), HasSubstr("'loader' 20"))));
}

}  // namespace
}  // namespace pinledger::test
