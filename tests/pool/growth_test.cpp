// How much a pool pins for what it is asked.
#include <deque>
#include <random>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

class SimulatedGrowth : public SimulatedTest {
 protected:
  /// The books after `count` blocks of `least` to `most` bytes have passed through a queue.
  static Stats after_queue(std::size_t depth, int count, std::size_t least, std::size_t most) {
    settings().populates = false;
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

TEST_F(SimulatedGrowth, ASmallPoolGrowsByAQuarterAtATime) {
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
