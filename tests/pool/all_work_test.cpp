// Frees that wait for all queued work, as cudaFreeHost does.
#include <thread>

#include "stream/all_work_queues.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using AllWork = AnyDriverTest;

int free_after_all_work(Pool& pool, std::size_t bytes) {
  return pinledger_free_after_all_work(pool.handle(), pool.allocate(bytes).detach());
}

TEST_F(AllWork, CoversStreamsThatThePoolNeverSaw) {
  select_gpu(gpu_count() - 1);
  const OwnStream stream;
  const DeviceMemory device(1_MiB);
  select_gpu(0);
  Pool pool;
  Buffer buffer = pool.allocate(1_MiB);
  fill(buffer, 'a');
  const Kernel kernel(stream);
  device.copy_from(buffer.data(), stream);
  ASSERT_EQ(pinledger_free_after_all_work(pool.handle(), buffer.detach()), PINLEDGER_OK);
  std::vector<Buffer> all_else(pool.stats().reserved_bytes / 1_MiB);
  for (Buffer& other : all_else) fill(other = pool.allocate(1_MiB), '!');
  EXPECT_EQ(pool.stats().pending_bytes, 1_MiB);

  kernel.end();
  EXPECT_EQ(free_after_all_work(pool, 40_MiB), PINLEDGER_OK);
  EXPECT_EQ(pool.stats().pending_bytes, 0) << "a large free waits for both";
  EXPECT_TRUE(device.is_filled_with('a', stream));
}

TEST_F(AllWork, ATrimGetsBackWhatEveryThreadFreedThoughTheThreadsHaveEnded) {
  select_gpu(0);
  Pool pool;
  {
    std::vector<std::jthread> threads(4);
    for (auto& thread : threads) {
      thread = std::jthread([&] {
        for (std::size_t step = 0; step < 3000; ++step) {
          EXPECT_EQ(free_after_all_work(pool, std::size_t{300} << step % 9), PINLEDGER_OK);
        }
      });
    }
  }
  EXPECT_LT(pool.stats().pending_bytes, 40_MiB);
  EXPECT_TRUE(books_balance(pool));
  pool.trim();
  EXPECT_EQ(pool.stats().reserved_bytes, 0);
}

// A sum that drifted upwards would make every later free wait for the GPU.
TEST(AllWorkQueues, KeepTheirSumExactWhileThreadsAddAndRelease) {
  heap::Heap heap;
  const heap::Request request{.bytes = 1_MiB, .stamp = {}};
  const heap::Block block = heap.find(address_of(heap.add_slab({64_GiB, 1_MiB}, &request)));
  stream::AllWorkQueues queues;
  const auto release_all = [&] {
    stream::AllWorkQueues::Round(queues).release_after([](auto /*context*/) { return true; });
  };
  {
    std::vector<std::jthread> threads(4);
    for (auto& thread : threads) {
      thread = std::jthread([&] {
        for (int step = 1; step <= 200'000; ++step) {
          queues.add_claim({.block = block}, {});
          if (step % 30'000 == 0) release_all();
        }
      });
    }
  }
  release_all();
  EXPECT_EQ(queues.bytes(), 0);
}

class SimulatedAllWork : public SimulatedTest {
 protected:
  /// A free that is large enough to wait must hold its block until a kernel ends.
  static void expect_a_wait() {
    select_gpu(0);
    Pool pool;
    void* block = pool.allocate(40_MiB).detach();
    const OwnStream stream;
    std::optional<Kernel> kernel;
    // The first wait also tries the shortcut out, and that must not be taken for the real wait.
    EXPECT_EQ(free_after_all_work(pool, 40_MiB), PINLEDGER_OK);
    kernel.emplace(stream);
    const std::uint64_t waits = counts().waits_for_work;
    std::jthread freeing([&] { pinledger_free_after_all_work(pool.handle(), block); });
    EXPECT_TRUE(eventually([&] { return counts().waits_for_work > waits; }));
    EXPECT_EQ(pool.stats().pending_bytes, 40_MiB);
    kernel->end();
    freeing.join();
    EXPECT_EQ(pool.stats().pending_bytes, 0);
  }
};

TEST_F(SimulatedAllWork, UnpinsAPageWhereThatIsSeenToWaitSinceItHarmsNoCapture) {
  expect_a_wait();
  EXPECT_EQ(counts().synchronizations, 0);
}

TEST_F(SimulatedAllWork, SynchronizesWhereAnUnpinDoesNotWait) {
  settings().unpins_wait = false;
  expect_a_wait();
  EXPECT_EQ(counts().synchronizations, 2);
}

TEST_F(SimulatedAllWork, SynchronizesWhereNothingCanBeRegistered) {
  settings().registers = false;
  expect_a_wait();
  EXPECT_EQ(counts().synchronizations, 2);
}

TEST_F(SimulatedAllWork, AWaitThatFailsIsReportedAndItsBlocksStayUntilOneSucceeds) {
  settings().registers = false;
  select_gpu(0);
  Pool pool;
  stand_in()->fail_call("cuCtxSynchronize", driver::kInvalidValue);
  EXPECT_EQ(free_after_all_work(pool, 40_MiB), PINLEDGER_OK);
  EXPECT_EQ(pool.stats().pending_bytes, 40_MiB);
  EXPECT_EQ(pool.stats().stream_failures, 1);
  EXPECT_THAT(log_.lines(), ElementsAre(HasSubstr("cuCtxSynchronize")));
  EXPECT_EQ(pool.trim(), 40_MiB);
}

TEST_F(SimulatedAllWork, BlocksFreedInCallbacksAreCappedWhateverMaxSpareIs) {
  select_gpu(0);
  const OwnStream stream;
  for (const char* options : {"", "max_spare=unlimited", "on_busy_gpu=grow"}) {
    Pool pool = Pool::from_string(options);
    for (int step = 0; step < 110; ++step) {
      Buffer buffer = pool.allocate(4_MiB);
      stream.call_back([&] { buffer.release(stream); });
    }
    EXPECT_LE(pool.stats().peak_reserved_bytes, 200_MiB) << options;
  }
}

}  // namespace
}  // namespace pinledger::test
