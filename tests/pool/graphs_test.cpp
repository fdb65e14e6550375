// Graph captures, in the global mode that any thread's careless call can kill.
#include <thread>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using Graphs = AnyDriverTest;
using GraphsOn = EachBackingTest;
PINLEDGER_FOR_EACH_BACKING(GraphsOn);

TEST_P(GraphsOn, ACaptureSurvivesAndItsBlockStaysIntactForEveryReplay) {
  select_gpu(0);
  Pool pool({.backing = GetParam()});
  const OwnStream stream;
  const OwnStream other;
  const DeviceMemory device(1_MiB);
  const auto churn = [&] {
    for (const std::size_t bytes : {1_KiB, 1_MiB, 30_MiB}) pool.allocate(bytes).release(other);
    EXPECT_TRUE(eventually([&] { return pool.stats().pending_bytes <= 1_MiB; }));
    pool.trim();
  };
  auto graph = std::make_unique<CapturedGraph>(stream, [&] {
    std::thread(churn).join();
    Buffer buffer = pool.allocate(1_MiB);
    fill(buffer, 'g');
    device.copy_from(buffer.data(), stream);
    buffer.release(stream);
    churn();
  });
  for (int replay = 0; replay < 3; ++replay) {
    std::vector<Buffer> buffers(8);
    for (Buffer& buffer : buffers) fill(buffer = pool.allocate(1_MiB), '!');
    device.copy_from(buffers[0].data(), stream);
    graph->launch(stream);
    EXPECT_TRUE(device.is_filled_with('g', stream));
    EXPECT_EQ(pool.stats().pending_bytes, 1_MiB);
  }
  graph.reset();
  EXPECT_TRUE(eventually([&] { return pool.stats().pending_bytes == 0; }));
  EXPECT_TRUE(books_balance(pool));
}

TEST_F(Graphs, ABlockIsHeldUntilTheLastOfItsGraphsHasEnded) {
  select_gpu(0);
  Pool pool;
  const OwnStream stream;
  const DeviceMemory device(1_KiB);
  Buffer buffer = pool.allocate(1_KiB);
  const auto copy = [&] {
    device.copy_from(buffer.data(), stream);
    buffer.use(stream);
    buffer.use(stream);
  };
  auto first = std::make_unique<CapturedGraph>(stream, copy);
  auto second = std::make_unique<CapturedGraph>(stream, copy);
  buffer.release();
  first.reset();
  const Kernel kernel(stream);
  second->launch(stream);
  second.reset();
  EXPECT_EQ(pool.stats().pending_bytes, 1_KiB);
  kernel.end();
  stream.synchronize();
  EXPECT_TRUE(eventually([&] { return pool.stats().pending_bytes == 0; }));
}

TEST_F(Graphs, ABlockUsedBeforeACaptureAndFreedDuringItWaitsForTheEarlierWork) {
  select_gpu(0);
  Pool pool;
  const OwnStream stream;
  Buffer buffer = pool.allocate(1_MiB);
  const Kernel kernel(stream);
  buffer.use(stream);
  std::make_unique<CapturedGraph>(stream, [&] { buffer.release(); }).reset();
  pool.allocate(1_KiB).release(stream);
  EXPECT_EQ(pool.stats().pending_bytes, 1_MiB + 1_KiB);
  kernel.end();
  EXPECT_TRUE(eventually([&] { return pool.stats().pending_bytes == 0; }));
}

TEST_F(Graphs, AFreeOnTheLegacyStreamDoesNotKillTheCaptureOfABlockingStream) {
  select_gpu(0);
  Pool pool;
  Buffer buffer = pool.allocate(1_MiB);
  EXPECT_EQ(error_of([&] {
              const CapturedGraph graph(per_thread_stream(), [&] { buffer.release(nullptr); });
            }),
            "no error");
  EXPECT_EQ(pool.trim(), 4_MiB);
}

TEST_F(Graphs, AGraphMayOutliveThePool) {
  select_gpu(0);
  const OwnStream stream;
  const DeviceMemory device(1_KiB);
  auto pool = std::make_unique<Pool>();
  const CapturedGraph graph(stream, [&] {
    Buffer buffer = pool->allocate(1_KiB);
    fill(buffer, 'g');
    device.copy_from(buffer.data(), stream);
    buffer.release(stream);
  });
  pool.reset();
  graph.launch(stream);
  EXPECT_TRUE(device.is_filled_with('g', stream));
  EXPECT_THAT(log_.lines(), ElementsAre(HasSubstr("1 KiB still pending")));
}

}  // namespace
}  // namespace pinledger::test
