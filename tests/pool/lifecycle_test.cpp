// Resets, exit and dlclose.
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using Lifecycle = AnyDriverTest;
using SimulatedLifecycle = SimulatedTest;
using LifecycleOn = EachBackingTest;
PINLEDGER_FOR_EACH_BACKING(LifecycleOn);

bool reaches_gpu(const Buffer& buffer) {
  fill(buffer, 'r');
  const OwnStream stream;
  const DeviceMemory device(buffer.size());
  device.copy_from(buffer.data(), stream);
  return device.is_filled_with('r', stream);
}

TEST_P(LifecycleOn, ThePoolCarriesOnAfterAReset) {
  select_gpu(0);
  Pool pool({.backing = GetParam()});
  Buffer old = pool.allocate(1_MiB);
  Buffer used = pool.allocate(1_KiB);
  used.use(nullptr);
  pool.allocate(1_KiB).release();
  pool.allocate(1_MiB).release(nullptr);
  const Range old_slab = published().slabs.at(0).range;

  must(cuda().cuDevicePrimaryCtxReset(0));
  select_gpu(0);
  const Buffer small = pool.allocate(1_KiB);
  const Buffer large = pool.allocate(1_MiB);
  const bool survives = GetParam() == Backing::vmm;
  EXPECT_EQ(old_slab.contains(address_of(small.data())), survives);
  EXPECT_EQ(old_slab.contains(address_of(large.data())), survives);
  EXPECT_TRUE(reaches_gpu(small));
  EXPECT_TRUE(reaches_gpu(large));
  if (survives) {
    EXPECT_TRUE(reaches_gpu(old));
  }

  old.release();
  used.release();
  pool.trim();
  EXPECT_EQ(pool.stats().live_bytes, 1_MiB + 1_KiB);
  EXPECT_EQ(pool.stats().resets, 1);
  EXPECT_EQ(pool.stats().misuses, 0);
  EXPECT_TRUE(books_balance(pool));
  EXPECT_EQ(log_.lines().size(), survives ? 0 : 1);
}

TEST_P(LifecycleOn, APoolMayEndAfterAReset) {
  select_gpu(0);
  {
    Pool pool({.backing = GetParam()});
    const Buffer buffer = pool.allocate(1_MiB);
    pool.allocate(1_MiB).release(nullptr);
    must(cuda().cuDevicePrimaryCtxReset(0));
  }
  EXPECT_THAT(ledgers_.files(), IsEmpty());
  EXPECT_FALSE(has_context(0)) << "the pool's end makes no new context";
}

TEST_F(SimulatedLifecycle, ALateFreeOfALostBlockNeverHitsANewOne) {
  settings().reuses_addresses_after_reset = true;
  select_gpu(0);
  Pool pool;
  Buffer lost = pool.allocate(16_MiB);
  must(cuda().cuDevicePrimaryCtxReset(0));
  const Buffer fresh = pool.allocate(16_MiB);
  EXPECT_NE(fresh.data(), lost.data());
  EXPECT_TRUE(books_balance(pool));
  lost.release();
  EXPECT_EQ(pool.stats().live_bytes, 16_MiB);
  pool.trim();
  EXPECT_EQ(counts().pinned_bytes, 16_MiB);
}

TEST_F(SimulatedLifecycle, AResetOfAnotherGpuEndsTheWaitForItsStreams) {
  Pool pool({.device = 0});
  select_gpu(1);
  const Kernel kernel(legacy_stream());
  pool.allocate(1_MiB).release(legacy_stream());
  EXPECT_EQ(pool.stats().pending_bytes, 1_MiB);
  must(cuda().cuDevicePrimaryCtxReset(1));
  EXPECT_EQ(pool.stats().pending_bytes, 0);
  EXPECT_EQ(pool.stats().resets, 0);
}

TEST_F(Lifecycle, StaticDestructorsFreeWithNoDriverCall) {
  for (const std::string backing : {"host_alloc", "huge_pages", "vmm"}) {
    const auto ending = run({built("bin/late_frees")}, {"PINLEDGER_OPTIONS=backing=" + backing});
    EXPECT_EQ(ending.status, 0);
    EXPECT_THAT(ending.output, HasSubstr("free_async: 0\nwarm: 0\ncold: exiting\n"));
    EXPECT_THAT(ending.output, HasSubstr("'late' 1 MiB in 1 block"));
    EXPECT_THAT(ledgers_.files(), IsEmpty());
  }
}

TEST_F(Lifecycle, TheLibraryMayBeClosedWhileInUse) {
  const auto ending = run({built("bin/plugin_host"), built("lib/libpinledger.so")});
  EXPECT_EQ(ending.status, 0);
  EXPECT_EQ(ending.output, "000000000");
  EXPECT_THAT(ledgers_.files(), IsEmpty());
}

TEST_F(SimulatedLifecycle, TheBackgroundThreadTouchesNoEventWhileTheProgramIsAtWork) {
  Pool pool = pool_on_system({.release_after = std::chrono::milliseconds(40)});
  while (clock_reads_of_the_chores() < 40) {
    select_gpu(0);
    for (int block = 0; block < 8; ++block) pool.allocate(64_KiB).release(legacy_stream());
    pass(std::chrono::milliseconds(1));
    must(cuda().cuDevicePrimaryCtxReset(0));
  }
  EXPECT_EQ(counts().background_event_calls, 0);
}

TEST_F(SimulatedLifecycle, TheBackgroundThreadCollectsOnceTheProgramHasGoneQuiet) {
  select_gpu(0);
  Pool pool = pool_on_system({.release_after = std::chrono::milliseconds(40)});
  pool.allocate(8_MiB).release(legacy_stream());
  EXPECT_TRUE(eventually([&] {
    pass(std::chrono::seconds(1));
    return counts().pinned_bytes == 0;
  }));
}

}  // namespace
}  // namespace pinledger::test
