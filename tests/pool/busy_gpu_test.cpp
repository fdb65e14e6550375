// A release waits for running kernels. With on_busy_gpu=grow, an allocation must not, since the
// kernel may be a receive that waits for what the program launches next. A Kernel runs until the
// test ends it, so such a wait would hang the test. Each test needs a process of its own, as CTest
// gives it, since a graph or a GPU that another test has used changes what the pool does.
#include <pinledger/drop_in_pool.hpp>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using BusyGpu = AnyDriverTest;

TEST_F(BusyGpu, TheDropInPoolKeepsItsSpareSlabsUntilTheGpuIsIdle) {
  select_gpu(0);
  Pool& pool = drop_in_pool();
  const OwnStream stream;
  pool.allocate(70_MiB).release();
  const Kernel receive(stream);
  pool.allocate(150_MiB).release();
  EXPECT_EQ(pool.stats().unpins, 0);

  receive.end();
  stream.synchronize();
  pool.allocate(300_MiB).release();
  EXPECT_GT(pool.stats().unpins, 0);
  pool.trim();
}

TEST_F(BusyGpu, AShortageThatOnlyAReleaseCouldCureFailsAndSaysWhy) {
  select_gpu(0);
  Pool pool = Pool::from_string("on_busy_gpu=grow,budget=200M,wait_timeout=300ms");
  const OwnStream stream;
  pool.allocate(100_MiB).release();
  const Kernel receive(stream);
  EXPECT_THAT(allocation_error(pool, 150_MiB),
              AllOf(testing::StartsWith("over_budget"), HasSubstr("The GPU stayed busy")));
  receive.end();
  stream.synchronize();
  EXPECT_TRUE(eventually([&] { return allocation_error(pool, 150_MiB) == "no error"; }));
}

TEST_F(BusyGpu, BlocksFreedInCallbacksDoNotMakeAnAllocationWait) {
  select_gpu(0);
  Pool pool = Pool::from_string("on_busy_gpu=grow");
  const OwnStream receiving;
  const OwnStream copying;
  Buffer buffer = pool.allocate(150_MiB);
  copying.call_back([&] { buffer.release(copying); });
  const Kernel receive(receiving);
  EXPECT_EQ(allocation_error(pool, 150_MiB), "no error");
  EXPECT_EQ(pool.stats().pending_bytes, 150_MiB);
}

TEST_F(BusyGpu, ARankOfALargerJobReleasesOnlyWhatItNeedsForItsBudget) {
  select_gpu(0);
  for (const std::string ranks : {"1", "8"}) {
    const ScopedVariable world("WORLD_SIZE", ranks);
    Pool pool = Pool::from_string("on_busy_gpu=grow,budget=400M");
    pool.allocate(70_MiB).release();
    pool.allocate(150_MiB).release();
    EXPECT_EQ(pool.stats().unpins, ranks == "1" ? 1 : 0);
    EXPECT_EQ(allocation_error(pool, 350_MiB), "no error");
  }
}

TEST_F(BusyGpu, AProgramWithGraphsStillGetsItsWholeBudget) {
  select_gpu(0);
  Pool pool = Pool::from_string("on_busy_gpu=grow,budget=200M");
  const OwnStream stream;
  const CapturedGraph graph(stream, [] {});
  pool.allocate(100_MiB).release();
  EXPECT_EQ(allocation_error(pool, 150_MiB), "no error");
}

TEST_F(BusyGpu, LookingAtItHarmsNoCapture) {
  select_gpu(0);
  Pool pool = Pool::from_string("on_busy_gpu=grow");
  const OwnStream stream;
  const DeviceMemory device(1_MiB);
  pool.allocate(40_MiB).release();
  pool.allocate(70_MiB).release();
  EXPECT_EQ(pool.stats().unpins, 1) << "it has looked before";
  Buffer source;
  const CapturedGraph graph(stream, [&] {
    source = pool.allocate(150_MiB);
    device.copy_from(source.data(), stream);
  });
  fill(source, 'g');
  graph.launch(stream);
  EXPECT_TRUE(device.is_filled_with('g', stream));
}

}  // namespace
}  // namespace pinledger::test
