// The owner context, and releases that the driver only claims.
#include <thread>

#include "os/numa.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using test_driver::Keep;
using SimulatedOwner = SimulatedTest;

TEST_F(SimulatedOwner, SwitchingGpusPinsOnceAndLeaksNothing) {
  settings().keep = Keep::freed_under_other_context;
  const std::uint64_t before = own_status("RssShmem");
  Pool pool;
  for (int round = 0; round < 10; ++round) {
    const driver::Context callers = select_gpu(round % 2);
    pool.allocate(1_GiB).release();
    EXPECT_EQ(current_context(), callers);
  }
  EXPECT_EQ(counts().pins, 1);
  const driver::Context callers = current_context();
  EXPECT_EQ(pool.trim(), 1_GiB);
  EXPECT_EQ(current_context(), callers);
  EXPECT_EQ(counts().pinned_bytes, 0);
  EXPECT_LT(own_status("RssShmem"), before + 8_MiB);

  void* raw = nullptr;
  select_gpu(0);
  must(cuda().cuMemHostAlloc(&raw, 1_GiB, driver::kPortableAndMapped));
  select_gpu(1);
  must(cuda().cuMemFreeHost(raw));
  EXPECT_GT(own_status("RssShmem"), before + 1_GiB - 8_MiB) << "raw calls do leak";
}

TEST_F(SimulatedOwner, ADriverThatKeepsMemoryCostsOneSlab) {
  settings().keep = Keep::everything_after_second_gpu;
  Pool pool;
  for (int round = 0; round < 10; ++round) {
    select_gpu(round % 2);
    pool.allocate(1_GiB).release();
    pool.trim();
    EXPECT_EQ(pool.audit().unreleased_bytes, round == 0 ? 0 : 1_GiB);
  }
  EXPECT_EQ(counts().kept_bytes, 1_GiB);
  EXPECT_EQ(published().stats.unreleased_bytes, 1_GiB);
  EXPECT_FALSE(pool.audit().agrees());
  EXPECT_THAT(log_.lines(), ElementsAre(HasSubstr("the kernel still holds it")));

  settings().keep = Keep::nothing;
  stand_in()->let_go_of_kept_memory();
  EXPECT_EQ(pool.trim(), 1_GiB);
  EXPECT_TRUE(pool.audit().agrees());
}

TEST_F(SimulatedOwner, UnreleasedMemoryOfEachBackingIsSeenAndCountsAgainstTheBudget) {
  const TempDir procfs;
  procfs.link("self", "/proc/self");
  procfs.write("vmstat", "nr_foll_pin_acquired 0\nnr_foll_pin_released 0\n");
  system_.procfs = procfs.path();
  settings().vmstat_path = procfs.path("vmstat");
  settings().keep = Keep::everything;
  select_gpu(0);
  for (const Backing backing : {Backing::huge_pages, Backing::host_alloc, Backing::vmm}) {
    SCOPED_TRACE(name_of(backing));
    Pool pool = pool_on_system({.backing = backing, .budget = 48_MiB});
    pool.allocate(32_MiB).release();
    EXPECT_EQ(pool.trim(), 0);
    EXPECT_EQ(pool.stats().unreleased_bytes, 32_MiB);
    EXPECT_THAT(allocation_error(pool, 32_MiB), HasSubstr("32 MiB is unreleased"));
  }
  settings().vmstat_path.clear();
}

TEST_F(SimulatedOwner, ThreadsOnThreeGpusNeverOverlapInTheDriver) {
  ASSERT_TRUE(settings().abort_on_overlap);
  Pool first({.max_spare = 0});
  Pool second({.backing = Backing::huge_pages, .max_spare = 0});
  std::mutex mutex;
  Buffer handed_over;
  const auto work = [&](int gpu) {
    select_gpu(gpu);
    for (std::size_t round = 0; round < 40; ++round) {
      Pool& pool = round % 2 == 0 ? first : second;
      Buffer buffer = pool.allocate(3_MiB + round * 100_KiB);
      {
        const std::lock_guard lock(mutex);
        std::swap(buffer, handed_over);
      }
      buffer.release();
      pool.trim();
    }
  };
  {
    std::array<std::jthread, 6> threads;
    int started = 0;
    for (auto& thread : threads) thread = std::jthread(work, started++ % 3);
  }
  EXPECT_TRUE(books_balance(first));
  EXPECT_TRUE(books_balance(second));
  EXPECT_EQ(first.stats().reserved_bytes + second.stats().reserved_bytes, counts().pinned_bytes);
  EXPECT_GT(counts().unpins, 1);
  EXPECT_EQ(counts().unpins_under_other_context, 0);
}

TEST_F(SimulatedOwner, OnlyTheGpuInUseGetsAContext) {
  select_gpu(2);
  for (const Backing backing : {Backing::host_alloc, Backing::huge_pages, Backing::vmm}) {
    Pool on_this_thread({.backing = backing});
    Pool on_a_thread_with_no_context({.backing = backing});
    on_this_thread.allocate(1_MiB).release(nullptr);
    std::thread([&] {
      on_a_thread_with_no_context.allocate(1_MiB).release(nullptr);
      EXPECT_EQ(current_context(), nullptr);
    }).join();
    for (const int device : {0, 1, 3}) EXPECT_FALSE(has_context(device));
  }
}

TEST_F(SimulatedOwner, TheDeviceOptionWinsAndItsContextEndsWithThePool) {
  select_gpu(1);
  {
    Pool pool({.device = 3});
    EXPECT_FALSE(has_context(3));
    const Buffer buffer = pool.allocate(1);
    EXPECT_TRUE(has_context(3));
    EXPECT_EQ(published().pool.device, 3);
  }
  EXPECT_FALSE(has_context(3));
  Pool absent({.device = 4});
  EXPECT_THAT(allocation_error(absent, 1), HasSubstr("sees only 4 GPUs"));
}

TEST_F(SimulatedOwner, EveryGpuMayUseVmmMemory) {
  select_gpu(1);
  Pool pool({.backing = Backing::vmm});
  const Buffer buffer = pool.allocate(1_MiB);
  for (int device = 0; device < 4; ++device) {
    EXPECT_TRUE(stand_in()->has_access(buffer.data(), device));
  }
}

TEST_F(SimulatedOwner, SlabsGoOnTheNodeOfTheOwnersGpu) {
  const TempDir sysfs;
  sysfs.write("bus/pci/devices/0000:1b:00.0/numa_node", "0\n");
  sysfs.write("bus/pci/devices/0000:2b:00.0/numa_node", "3\n");
  sysfs.write("bus/pci/devices/0000:3b:00.0/numa_node", "-1\n");
  sysfs.write("devices/system/node/node2/cpulist", "0-7\n");
  system_.sysfs = sysfs.path();
  const auto node_for = [&](Backing backing, int device, int numa) {
    pool_on_system({.device = device, .backing = backing, .numa = numa}).allocate(1).release();
    return counts().last_numa_node;
  };
  // Only cuMemCreate is told the node outright, so only it can name one that this machine lacks.
  EXPECT_EQ(node_for(Backing::vmm, 1, kNumaAuto), 3);
  EXPECT_EQ(node_for(Backing::vmm, 1, 2), 2);
  EXPECT_EQ(node_for(Backing::host_alloc, 2, kNumaAuto), -1);
  EXPECT_EQ(node_for(Backing::host_alloc, 0, kNumaOff), -1);
  if (const os::PreferredNumaNode probe(0); !os::thread_has_numa_policy()) {
    GTEST_SKIP() << "this kernel or sandbox has no memory policies";
  }
  EXPECT_EQ(node_for(Backing::host_alloc, 0, kNumaAuto), 0);
  EXPECT_FALSE(os::thread_has_numa_policy()) << "the caller's policy is put back";
}

TEST_F(SimulatedOwner, APageablePoolNeverStartsCudaSoForkedChildrenMayUseIt) {
  stand_in()->restart();
  Pool pool({.backing = Backing::pageable});
  EXPECT_EQ(pinledger_free_after_all_work(pool.handle(), pool.allocate(32_MiB).detach()), 0);
  EXPECT_EQ(pool.stats().pending_bytes, 0);
  int devices = 0;
  EXPECT_EQ(cuda().cuDeviceGetCount(&devices), driver::kNotInitialized);
}

}  // namespace
}  // namespace pinledger::test
