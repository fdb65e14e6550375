// Stream-ordered frees. A Kernel holds its stream until the test ends it, so a call that waited for
// one would hang the test.
#include <list>
#include <thread>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using Streams = AnyDriverTest;
using SimulatedStreams = SimulatedTest;

bool drains(const Pool& pool) {
  return eventually([&] { return pool.stats().pending_bytes == 0; });
}

/// Overwrites all that the pool would hand out without growing.
void scribble(Pool& pool, std::size_t block_bytes) {
  std::vector<Buffer> buffers(pool.stats().reserved_bytes / block_bytes);
  for (Buffer& buffer : buffers) fill(buffer = pool.allocate(block_bytes), '!');
}

TEST_F(Streams, ACopyBehindAKernelStillReadsTheFreedBlock) {
  select_gpu(0);
  const OwnStream own;
  for (Stream stream : {Stream{own}, Stream{}, legacy_stream(), per_thread_stream()}) {
    for (const std::size_t bytes : {16_KiB, 1_MiB}) {
      Pool pool;
      const DeviceMemory device(bytes);
      Buffer buffer = pool.allocate(bytes);
      fill(buffer, 'a');
      const Kernel kernel(stream);
      device.copy_from(buffer.data(), stream);
      buffer.release(stream);
      scribble(pool, bytes);
      EXPECT_EQ(pool.stats().pending_bytes, bytes);
      EXPECT_TRUE(books_balance(pool));
      kernel.end();
      EXPECT_TRUE(device.is_filled_with('a', stream));
      EXPECT_TRUE(drains(pool));
    }
  }
}

TEST_F(Streams, ABlockWaitsForBothOfItsStreams) {
  select_gpu(0);
  Pool pool;
  const std::array<OwnStream, 2> streams;
  const std::array devices{DeviceMemory(1_MiB), DeviceMemory(1_MiB)};
  for (const std::size_t first : {0U, 1U}) {
    Buffer buffer = pool.allocate(1_MiB);
    fill(buffer, 'a');
    const std::array kernels{Kernel(streams[0]), Kernel(streams[1])};
    for (const std::size_t i : {0U, 1U}) {
      buffer.use(streams.at(i));  // before the copy: what counts is all work up to the free
      devices.at(i).copy_from(buffer.data(), streams.at(i));
    }
    buffer = Buffer();
    kernels.at(first).end();
    streams.at(first).synchronize();
    scribble(pool, 1_MiB);
    EXPECT_EQ(pool.stats().pending_bytes, 1_MiB);
    kernels.at(1 - first).end();
    EXPECT_TRUE(devices.at(1 - first).is_filled_with('a', streams.at(1 - first)));
    EXPECT_TRUE(drains(pool));
  }
}

TEST_F(Streams, OneThreadFeedsEveryGpuWithoutWaiting) {
  struct Lane {
    OwnStream stream;
    DeviceMemory device{1_MiB};
    std::unique_ptr<Kernel> kernel;
  };
  Pool pool;
  std::list<Lane> lanes;
  for (int lane = 0; lane < 3; ++lane) {
    select_gpu(lane % gpu_count());
    lanes.emplace_back();
  }
  pool.reserve(64_MiB, 1_MiB);
  const std::uint64_t pins = pool.stats().pins;
  for (Lane& lane : lanes) lane.kernel = std::make_unique<Kernel>(lane.stream);
  for (char round = 0; round < 20; ++round) {
    for (const Lane& lane : lanes) {
      Buffer buffer = pool.allocate(1_MiB);
      fill(buffer, round);
      lane.device.copy_from(buffer.data(), lane.stream);
      buffer.release(lane.stream);
    }
  }
  EXPECT_EQ(pool.stats().pins, pins);
  EXPECT_EQ(pool.stats().unpins, 0);
  // The last lane ends while the others still run, so they overlap.
  for (std::size_t running = lanes.size(); running > 0; --running) {
    EXPECT_EQ(pool.stats().pending_bytes, running * 20_MiB);
    const Lane& lane = *std::next(lanes.begin(), static_cast<int>(running) - 1);
    lane.kernel->end();
    lane.stream.synchronize();
  }
  for (const Lane& lane : lanes) EXPECT_TRUE(lane.device.is_filled_with(19, lane.stream));
}

TEST_F(Streams, TheStreamMayBeDestroyedStraightAfterTheFree) {
  select_gpu(0);
  Pool pool;
  Buffer buffer = pool.allocate(1_MiB);
  auto stream = std::make_unique<OwnStream>();
  const Kernel kernel(*stream);
  buffer.release(*stream);
  stream.reset();
  EXPECT_EQ(pool.stats().pending_bytes, 1_MiB);
  kernel.end();
  EXPECT_TRUE(drains(pool));
}

TEST_F(Streams, ABlockUsedOnOneThreadsDefaultStreamMayBeFreedByAnother) {
  select_gpu(0);
  Pool pool;
  Buffer buffer = pool.allocate(1_MiB);
  const Kernel kernel(per_thread_stream());
  buffer.use(per_thread_stream());
  std::thread([&] { buffer.release(); }).join();
  EXPECT_EQ(pool.stats().pending_bytes, 1_MiB);
  kernel.end();
  EXPECT_TRUE(drains(pool));
}

TEST_F(Streams, TheLastReferenceMayDieInAHostCallback) {
  select_gpu(0);
  Pool pool;
  const OwnStream stream;
  for (const std::size_t bytes : {1_KiB, 20_MiB}) {
    Buffer buffer = pool.allocate(bytes);
    stream.call_back([&] { buffer = Buffer(); });
    EXPECT_EQ(pool.stats().free_bytes, pool.stats().reserved_bytes);
  }
  if (stand_in() != nullptr) {
    EXPECT_EQ(stand_in()->counts().calls_in_callbacks, 0);
  }
  EXPECT_THAT(log_.lines(), IsEmpty());
}

TEST_F(Streams, ABlockFreedInACallbackStillWaitsForItsOtherStream) {
  select_gpu(0);
  Pool pool;
  const OwnStream busy;
  const OwnStream calling;
  Buffer buffer = pool.allocate(1_MiB);
  const Kernel kernel(busy);
  buffer.use(busy);
  calling.call_back([&] { buffer.release(); });
  EXPECT_EQ(pool.stats().pending_bytes, 1_MiB);
  pool.allocate(1_MiB).release(busy);
  EXPECT_EQ(pool.stats().pending_bytes, 2_MiB);
  kernel.end();
  EXPECT_TRUE(drains(pool));
}

TEST_F(Streams, ABlockFreedInACallbackIsTrimmedAfterItsStreamIsGone) {
  select_gpu(0);
  Pool pool;
  Buffer used = pool.allocate(1_MiB);
  Buffer freed_on_stream = pool.allocate(1_MiB);
  {
    const OwnStream stream;
    used.use(stream);
    stream.call_back([&] {
      used.release();
      freed_on_stream.release(stream);
    });
  }
  EXPECT_EQ(pool.trim(), 4_MiB);
}

TEST_F(SimulatedStreams, OneQueryRetiresManyFreesAndEventsAreReused) {
  select_gpu(0);
  Pool pool;
  const OwnStream stream;
  for (int round = 0; round < 5000; ++round) pool.allocate(256).release(stream);
  EXPECT_LT(counts().event_queries, 5000 / 20);
  EXPECT_LT(counts().events, 5000 / 20);
}

TEST_F(SimulatedStreams, ThePoolDestroysItsEvents) {
  select_gpu(0);
  const OwnStream stream;
  {
    Pool pool;
    pool.allocate(256).release(stream);
    EXPECT_GT(counts().events, 0);
  }
  EXPECT_EQ(counts().events, 0);
  EXPECT_EQ(counts().pinned_bytes, 0);
}

TEST_F(SimulatedStreams, AStuckStreamShowsInTheLedger) {
  select_gpu(0);
  Pool pool = pool_on_system({});
  const OwnStream stream;
  const Kernel kernel(stream);
  pool.allocate(1_MiB).release(stream);
  pool.publish();
  pass(std::chrono::minutes(3));
  pool.publish();
  EXPECT_EQ(published().pool.stream_stall_ms, 180000);
  kernel.end();
  pool.publish();
  EXPECT_EQ(published().pool.stream_stall_ms, 0);
}

TEST_F(SimulatedStreams, AFailedStreamIsCountedAndItsBlocksAreNeverReused) {
  select_gpu(0);
  Pool pool({.budget = 4_MiB, .wait_timeout = kNever});
  const OwnStream stream;
  const Kernel kernel(stream);
  pool.allocate(4_MiB).release(stream);
  stand_in()->fail_stream(stream);
  kernel.end();
  EXPECT_THAT(allocation_error(pool, 1_MiB), HasSubstr("4 MiB pending"));
  EXPECT_EQ(published().stats.stream_failures, 1);
}

TEST_F(SimulatedStreams, AGreenContextsStreamHoldsItsBlocks) {
  select_gpu(0);
  Pool pool;
  const OwnStream stream;
  stand_in()->make_green(stream);
  const Kernel kernel(stream);
  pool.free(pool.allocate(1_MiB).detach(), stream);
  EXPECT_EQ(pool.stats().pending_bytes, 1_MiB);
  kernel.end();
  EXPECT_TRUE(drains(pool));
  EXPECT_EQ(pool.stats().stream_failures, 0);
}

}  // namespace
}  // namespace pinledger::test
