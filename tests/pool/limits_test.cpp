// The memory limits of the node, of cgroups and of NUMA nodes, from fixture files.
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cleanup.hpp"
#include "os/memory.hpp"
#include "support/fake_node.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using testing::StartsWith;

class Limits : public AnyDriverTest, protected FakeNode {
 protected:
  Limits() { system_ = files(); }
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

TEST_F(Limits, ALimitThatIsSetLoweredOrRaisedLaterIsNoticed) {
  v2("/job/rank", "max", {});
  Pool pool = pool_on_system({});
  const Buffer first = pool.allocate(64_MiB);
  v2("/job/rank", concat(100_MiB), {});
  EXPECT_THAT(allocation_error(pool, 64_MiB), HasSubstr("90% of the 100 MiB of cgroup /job/rank"));
  EXPECT_EQ(pool.stats().budget_bytes, 90_MiB);
  v2("/job/rank", concat(50_MiB), {});
  EXPECT_THAT(allocation_error(pool, 8_MiB), HasSubstr("budget of 45 MiB")) << "it is above that";
  v2("/job/rank", concat(1000_MiB), {});
  EXPECT_EQ(allocation_error(pool, 64_MiB), "no error");
}

TEST_F(Limits, AnIdlePoolsBudgetFollowsItIntoAnotherCgroup) {
  const Pool pool = pool_on_system({});
  v2("/job", concat(500_MiB), {});
  EXPECT_TRUE(eventually([&] {
    pass(std::chrono::seconds(1));
    return pool.stats().budget_bytes == 450_MiB;
  }));
}

TEST_F(Limits, MemoryHighIsALimitAndIsNamed) {
  v2("/job/rank", "max", {});
  root_.write("sys/fs/cgroup/job/rank/memory.high", concat(2_GiB, "\n"));
  for (const auto budget : {std::optional<std::size_t>(), std::optional(kUnlimited)}) {
    Pool pool = pool_on_system({.budget = budget});
    EXPECT_THAT(allocation_error(pool, 2_GiB),
                AllOf(HasSubstr("2 GiB"), HasSubstr("cgroup /job/rank (memory.high)")));
  }
  v2("/job/rank", concat(1000_MiB), {});
  EXPECT_EQ(pool_on_system({}).stats().budget_bytes, 900_MiB);
}

TEST_F(Limits, ACpusetLeavesOnlyTheRoomOfItsNumaNodes) {
  numa_node(0, 256_GiB, 200_GiB);
  numa_node(1, 64_GiB, 3_GiB, 1_GiB);
  numa_node(2, 64_GiB, 1_GiB);
  Pool pool = pool_on_system({});
  cpuset("1");
  EXPECT_THAT(allocation_error(pool, 16_GiB),
              AllOf(StartsWith("out_of_memory"),
                    HasSubstr("NUMA node 1, to which the process is bound, has 4 GiB of room")));
  cpuset("1-2");
  EXPECT_THAT(allocation_error(pool, 16_GiB), AllOf(HasSubstr("nodes 1,2"), HasSubstr("5 GiB")));
  cpuset("2");
  EXPECT_THAT(allocation_error(pool, 8_MiB), HasSubstr("NUMA node 2"));
  cpuset("0-2");
  EXPECT_EQ(allocation_error(pool, 8_MiB), "no error");
}

TEST_F(Limits, APolicyThatBindsCountsAndOneThatPrefersDoesNot) {
  numa_node(0, 256_GiB, 4_GiB);
  numa_node(1, 256_GiB, 200_GiB);
  const auto set_policy = [](int mode, unsigned long nodes) {
    return ::syscall(SYS_set_mempolicy, mode, &nodes, 64UL) == 0;
  };
  Pool pool = pool_on_system({});
  if (!set_policy(MPOL_BIND, 1)) GTEST_SKIP() << "the thread can't be bound to NUMA node 0";
  const Cleanup unbind([&] { set_policy(MPOL_DEFAULT, 0); });
  EXPECT_THAT(allocation_error(pool, 8_MiB), HasSubstr("NUMA node 0, to which the process is"));
  Pool with_own_node = pool_on_system({.numa = 0});
  EXPECT_EQ(allocation_error(with_own_node, 8_MiB), "no error") << "that option only prefers";
  ASSERT_TRUE(set_policy(MPOL_PREFERRED, 1));
  EXPECT_EQ(allocation_error(pool, 8_MiB), "no error");
}

TEST_F(Limits, ZfsCacheAboveItsMinimumIsRoom) {
  node(128_GiB, 2_GiB);
  zfs(94_GiB, 94_GiB);
  Pool pool = pool_on_system({});
  EXPECT_THAT(allocation_error(pool, 8_MiB), HasSubstr("the node has 2 GiB of room"));
  zfs(94_GiB, 4_GiB);
  EXPECT_THAT(allocation_error(pool, 100_GiB), HasSubstr("the node has 92 GiB of room"));
  EXPECT_EQ(allocation_error(pool, 8_MiB), "no error");
  node(16_GiB, 2_GiB);
  EXPECT_THAT(allocation_error(pool, 8_GiB), HasSubstr("has 2 GiB of room")) << "the host's cache";
}

TEST_F(Limits, OnlyZfsCacheThatMustLieOnTheBoundNodeIsRoomThere) {
  zfs(94_GiB, 4_GiB);
  numa_node(0, 64_GiB, 1_GiB);
  numa_node(1, 64_GiB, 4_GiB);
  node(128_GiB, 5_GiB);
  cpuset("0");
  Pool pool = pool_on_system({});
  EXPECT_THAT(allocation_error(pool, 50_GiB), HasSubstr("is bound, has 31 GiB of room"));
}

TEST_F(Limits, PinningUntouchedHugetlbPagesNeedsNoRoom) {
  const Range memory = os::map_guarded(64_MiB, os::Pages::small_shared);
  const Cleanup unmap([&] { os::unmap_guarded(memory); });
  node(128_GiB, 16_MiB, 100_GiB);
  Pool pool = pool_on_system({});
  const auto pin_as = [&](const std::string& file) {
    std::filesystem::remove(root_.path("proc/self/maps"));
    root_.write("proc/self/maps",
                concat(format_hex(memory.begin), "-", format_hex(memory.end()), " rw-s 0 ", file));
    return error_of([&] { pool.pin(memory.pointer(), memory.bytes).unpin(); });
  };
  EXPECT_THAT(pin_as("00:27 7 /dev/shm/kv"), StartsWith("out_of_memory"));
  EXPECT_EQ(pin_as("00:0f 7 /anon_hugepage (deleted)"), "no error");
}

}  // namespace
}  // namespace pinledger::test
