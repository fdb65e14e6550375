// How much a pool pins for what it is asked.
#include <deque>
#include <latch>
#include <random>
#include <thread>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

class SimulatedGrowth : public SimulatedTest {
 protected:
  void SetUp() override {
    SimulatedTest::SetUp();
    if (!IsSkipped()) settings().populates = false;
  }

  static std::vector<Buffer> keep(Pool& pool, std::size_t count, std::size_t bytes) {
    std::vector<Buffer> buffers(count);
    for (Buffer& buffer : buffers) buffer = pool.allocate(bytes);
    return buffers;
  }

  /// The books after `count` blocks of `least` to `most` bytes have passed through a queue.
  static Stats after_queue(std::size_t depth, int count, std::size_t least, std::size_t most) {
    Pool pool({.headroom = 0});
    std::mt19937_64 random(1);
    std::deque<Buffer> queue;
    for (int block = 0; block < count; ++block) {
      if (queue.size() == depth) queue.pop_front();
      queue.push_back(pool.allocate(least + random() % (most - least + 1)));
    }
    return pool.stats();
  }

  static double over_live(std::uint64_t bytes, const Stats& stats) {
    return static_cast<double>(bytes) / static_cast<double>(stats.peak_live_bytes);
  }
};

TEST_F(SimulatedGrowth, BlocksOfOneSizeLeaveNoRoomUnusedAtTheEndsOfSlabs) {
  for (const std::size_t bytes : {22_MiB, 33_MiB, 70_MiB}) {
    const Stats stats = after_queue(12, 24, bytes, bytes);
    EXPECT_LT(over_live(stats.peak_reserved_bytes, stats), 1.1) << bytes;
    EXPECT_EQ(stats.total_allocated_bytes, 24 * bytes);
  }
}

TEST_F(SimulatedGrowth, OneLargerBlockDoesNotSetTheSizeOfAllLaterSlabs) {
  Pool pool({.headroom = 0});
  const Buffer embedding = pool.allocate(57_MiB);
  const std::vector<Buffer> layers = keep(pool, 20, 33_MiB);
  EXPECT_LT(over_live(pool.stats().reserved_bytes, pool.stats()), 1.1);
}

TEST_F(SimulatedGrowth, BlocksThatStayGetExactSlabsEvenAfterOneThatKeptGrowing) {
  Pool pool({.headroom = 0});
  for (std::size_t bytes = 70_MiB; bytes <= 250_MiB; bytes += 10_MiB)
    pool.allocate(bytes).release();
  const Buffer first = pool.allocate(130_MiB);
  const std::uint64_t before = pool.stats().reserved_bytes;
  const std::vector<Buffer> rest = keep(pool, 3, 130_MiB);
  // The last slab of the growing block may have room for one of them.
  EXPECT_THAT(pool.stats().reserved_bytes - before, testing::AnyOf(2 * 130_MiB, 3 * 130_MiB));
}

TEST_F(SimulatedGrowth, ARefusedRequestCostsThePoolNoneOfItsSlabs) {
  Pool pool({.budget = 256_MiB});
  const Buffer kept = pool.allocate(150_MiB);
  keep(pool, 3, 30_MiB);
  EXPECT_THAT(allocation_error(pool, 200_MiB), testing::StartsWith("over_budget"));
  EXPECT_EQ(pool.stats().unpins, 0);
}

TEST_F(SimulatedGrowth, ASmallBlockLeavesALargeSlabToItsNextUse) {
  Pool pool;
  pool.allocate(100_MiB).release();
  const Buffer kept = pool.allocate(256);
  pool.allocate(100_MiB).release();
  EXPECT_EQ(pool.stats().total_pinned_bytes, 104_MiB);
}

TEST_F(SimulatedGrowth, ATrimReleasesAllOfADroppedCacheThoughSmallBlocksCameAfterIt) {
  for (const std::size_t piece : {2_GiB, 256_MiB}) {
    Pool pool({.headroom = 0});
    keep(pool, 2_GiB / piece, piece);
    const Buffer small = pool.allocate(16_KiB);
    const Buffer larger = pool.allocate(16_MiB);
    pool.trim();
    EXPECT_EQ(pool.stats().reserved_bytes, 20_MiB) << piece;
  }
}

TEST_F(SimulatedGrowth, UnderABudgetAnyHoleThatFitsIsUsed) {
  Pool pool({.budget = 128_MiB});
  pool.allocate(128_MiB).release();
  const Buffer large = pool.allocate(100_MiB);
  const Buffer small = pool.allocate(256);
  EXPECT_TRUE(pool.try_allocate(1_MiB));
  EXPECT_EQ(pool.stats().pins, 1);
}

TEST_F(SimulatedGrowth, ReservedMemoryTakesBlocksOfAnySizes) {
  Pool pool;
  pool.reserve(256_MiB);
  std::vector<Buffer> blocks;
  for (std::size_t bytes = 256; bytes <= 64_MiB; bytes *= 4) blocks.push_back(pool.allocate(bytes));
  EXPECT_EQ(pool.stats().pins, 1);
}

TEST_F(SimulatedGrowth, IdleThreadsGiveUpTheirCachesBeforeThePoolGrows) {
  constexpr std::ptrdiff_t kThreads = 200;
  Pool pool;
  std::latch end(1);
  std::vector<std::jthread> threads;
  for (std::ptrdiff_t thread = 0; thread < kThreads; ++thread) {
    const auto done = std::make_shared<std::latch>(1);
    threads.emplace_back([&, done] {
      for (const std::size_t bytes : {16_KiB, 40_KiB, 64_KiB}) keep(pool, 4, bytes);
      done->count_down();
      end.wait();
    });
    done->wait();
  }
  EXPECT_LE(pool.stats().peak_reserved_bytes, 16_MiB);
  end.count_down();
}

/// An optimizer's state goes up to the GPU, and the program at once asks for blocks to bring it
/// back.
class SimulatedRunAhead : public SimulatedGrowth {
 protected:
  static constexpr std::size_t kBlock = 128_MiB;
  static constexpr std::size_t kBlocks = 16;

  static void free_behind(Pool& pool, Stream stream) {
    for (Buffer& buffer : keep(pool, kBlocks, kBlock)) buffer.release(stream);
  }
};

TEST_F(SimulatedRunAhead, ARequestWaitsForOneOfManyPendingBlocksRatherThanPinThemAllAgain) {
  select_gpu(0);
  Pool pool({.headroom = 0});
  const OwnStream stream;
  const Kernel kernel(stream);
  free_behind(pool, stream);
  // Far more than an allocation makes if it does not wait.
  const std::uint64_t queries = counts().event_queries + 20;
  const std::jthread gpu([&] {
    EXPECT_TRUE(eventually([&] { return counts().event_queries > queries; }));
    kernel.end();
  });
  const Buffer again = pool.allocate(kBlock);
  EXPECT_EQ(pool.stats().pins, kBlocks);
}

TEST_F(SimulatedRunAhead, ThePoolGrowsIfTheGpuIsWaitingForTheProgram) {
  select_gpu(0);
  Pool pool({.headroom = 0, .wait_timeout = std::chrono::milliseconds(20)});
  const OwnStream stream;
  const Kernel kernel(stream);
  free_behind(pool, stream);
  const std::vector<Buffer> again = keep(pool, kBlocks, kBlock);
  EXPECT_EQ(pool.stats().pins, 2 * kBlocks);
  kernel.end();
}

TEST_F(SimulatedGrowth, AReservationAllowsForPadding) {
  for (const auto& [count, bytes] : {std::pair{30'000U, 300U}, std::pair{2000U, 70'000U}}) {
    Pool pool;
    pool.reserve(std::size_t{count} * bytes, bytes);
    const std::uint64_t pins = pool.stats().pins;
    keep(pool, count, bytes);
    EXPECT_EQ(pool.stats().pins, pins) << bytes;
  }
}

TEST_F(SimulatedGrowth, AReservationReplacesEmptySlabsThatAreTooSmallForIt) {
  Pool pool({.budget = 256_MiB});
  keep(pool, 100, 1_MiB);
  EXPECT_EQ(error_of([&] { pool.reserve(192_MiB, 64_MiB); }), "no error");
}

TEST_F(SimulatedGrowth, ASmallPoolGrowsByAnEighthAtATime) {
  const Stats stats = after_queue(1000, 1000, 64_KiB, 64_KiB);
  EXPECT_LT(over_live(stats.peak_reserved_bytes, stats), 1.25);
  EXPECT_LT(stats.pins, 16);
}

TEST_F(SimulatedGrowth, VeryLargeBlocksOfEverNewSizesStopBeingPinnedAgain) {
  const Stats stats = after_queue(6, 20'000, 70_MiB, 200_MiB);
  EXPECT_LT(over_live(stats.total_pinned_bytes, stats), 4);
  EXPECT_LT(over_live(stats.peak_reserved_bytes, stats), 1.4);
}

}  // namespace
}  // namespace pinledger::test
