// How much a pool reserves and pins over whole traces. The heap and the rule for growth are the
// real ones, and the slabs are addresses with no memory behind them, so the figures are exact and
// cheap.
#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "../../bench/trace.hpp"
#include "heap/heap.hpp"
#include "pinledger/options.hpp"
#include "slabs/slab_size.hpp"
#include "support/child.hpp"

namespace pinledger::slabs {
namespace {

constexpr double kMostPins = 10;

class SimulatedPool {
 public:
  /// While the GPU is busy, a pool may be unable to release.
  bool gpu_is_busy = false;
  std::size_t max_spare = Options().max_spare;

  Address allocate(std::size_t bytes) {
    const heap::Request request{.bytes = bytes, .stamp = {}};
    void* block = heap_.allocate(request);
    if (block != nullptr) return address_of(block);
    heap_.drain_caches(request.is_small() ? heap::Heap::Drain::before_growth
                                          : heap::Heap::Drain::all);
    while ((block = heap_.allocate(request)) == nullptr) grow(request.cut());
    return address_of(block);
  }
  void free(Address block) { ASSERT_TRUE(heap_.free(heap_.find(block))); }

  [[nodiscard]] std::size_t reserved() const { return reserved_; }

  // Both are over the peak of live bytes.
  double peak_reserved() { return over_peak_live(peak_reserved_); }
  double all_pins() { return over_peak_live(pinned_); }

  void expect_lean_after_trim() {
    heap_.drain_caches();
    for (const heap::EmptySlab& slab : heap_.ranges().survey_empty_slabs()) release(slab.range);
    const std::uint64_t live = heap_.usage().live;
    EXPECT_LE(reserved_, live + live / 4 + 64_MiB);
  }

 private:
  void grow(heap::Cut cut) {
    const GrowthPlan plan = sizer_.plan(cut, heap_.ranges().take_census(), max_spare);
    if (plan.widen_band_to > 0) return heap_.ranges().widen_band(cut.band, plan.widen_band_to);
    const std::size_t before = reserved_;
    if (!gpu_is_busy) {
      for (const Range slab : plan.release) release(slab);
    }
    const std::size_t bytes = round_up(plan.slab_bytes, heap::kRangeUnit);
    heap_.add_slab({next_, bytes});
    sizer_.note_growth(plan, before - reserved_);
    next_ += round_up(bytes, 2_MiB);
    pinned_ += bytes;
    reserved_ += bytes;
    peak_reserved_ = std::max(peak_reserved_, reserved_);
  }
  void release(Range slab) {
    ASSERT_TRUE(heap_.remove_slab(slab));
    reserved_ -= slab.bytes;
  }
  double over_peak_live(std::size_t bytes) {
    return static_cast<double>(bytes) / static_cast<double>(heap_.usage().peak_live);
  }

  heap::Heap heap_;
  SlabSizer sizer_;
  Address next_ = Address{1} << 40U;
  std::size_t reserved_ = 0;
  std::size_t peak_reserved_ = 0;
  std::size_t pinned_ = 0;
};

struct Shape {
  const char* name;
  int seeds;  // fewer for the long traces, whose seeds differ little
  double most_reserved;
  double most_pins = kMostPins;
  bool has_survivors = false;
};

class BenchmarkShape : public testing::TestWithParam<Shape> {};

TEST_P(BenchmarkShape, StaysLean) {
  const Shape& shape = GetParam();
  const std::string script = PINLEDGER_SOURCE_DIR "/bench/make_trace.py";
  double reserved = 0;
  for (int seed = 1; seed <= shape.seeds; ++seed) {
    const auto made =
        test::run({"/usr/bin/env", "python3", "-S", script, shape.name, std::to_string(seed)},
                  {"PYTHONUNBUFFERED="});
    ASSERT_EQ(made.status, 0) << made.output;
    const bench::Trace trace = bench::parse_trace(made.output);
    SimulatedPool pool;
    std::vector<Address> blocks(trace.blocks);
    for (const bench::Trace::Step& step : trace.steps) {
      if (step.allocates) {
        blocks[step.block] = pool.allocate(step.bytes);
      } else {
        pool.free(blocks[step.block]);
      }
    }
    reserved += pool.peak_reserved() / shape.seeds;
    EXPECT_LE(pool.all_pins(), shape.most_pins) << "seed " << seed;
    if (shape.has_survivors) pool.expect_lean_after_trim();
  }
  EXPECT_LE(reserved, shape.most_reserved);
}

INSTANTIATE_TEST_SUITE_P(Leanness, BenchmarkShape,
                         testing::Values(Shape{"weights", 3, 1.04, 4}, Shape{"loader", 3, 1.345, 4},
                                         Shape{"serving", 1, 1.16, 4}, Shape{"phases", 1, 1.22, 4},
                                         Shape{"sorted_batches", 5, 1.2, kMostPins, true},
                                         Shape{"staging", 5, 1.2, kMostPins, true},
                                         Shape{"big_then_small", 1, 1.2, kMostPins, true},
                                         Shape{"checkpoints", 5, 1.22}, Shape{"kv_growth", 5, 1.22},
                                         Shape{"cache", 10, 1.65}),
                         [](const auto& shape) { return shape.param.name; });

class Leanness : public testing::Test {
 protected:
  std::size_t between(std::size_t least, std::size_t most) {
    return least + random_() % (most - least + 1);
  }

  /// Blocks of `least` to `most` bytes that add up to `total`.
  std::vector<Address> fill(SimulatedPool& pool, std::size_t total, std::size_t least,
                            std::size_t most) {
    std::vector<Address> blocks;
    for (std::size_t sum = 0; sum < total;) {
      const std::size_t bytes = between(least, most);
      blocks.push_back(pool.allocate(bytes));
      sum += bytes;
    }
    return blocks;
  }

  /// Blocks that grow to `largest` pass through a queue. Each leaves one of about `kept` bytes.
  void pass_growing_blocks(SimulatedPool& pool, std::size_t largest, std::size_t depth,
                           std::size_t kept) {
    const std::size_t steps = 40 * depth;
    std::deque<Address> queue;
    for (std::size_t step = 1; step <= steps; ++step) {
      if (queue.size() == depth) {
        pool.free(queue.front());
        queue.pop_front();
      }
      if (kept > 0) pool.allocate(between(kept / 2, kept));
      queue.push_back(pool.allocate(largest / steps * step));
    }
    for (const Address block : queue) pool.free(block);
  }

 private:
  std::mt19937_64 random_{1};
};

TEST_F(Leanness, BlocksThatStayDoNotKeepTheSlabsOfFarLargerOnesAtAnyScale) {
  for (const std::size_t largest : {1_MiB, 6_MiB, 24_MiB, 48_MiB, 200_MiB, 3_GiB, 20_GiB}) {
    for (const std::size_t ratio : {32U, 256U, 4096U}) {
      SCOPED_TRACE(testing::Message() << largest << " bytes, and 1 in " << ratio);
      SimulatedPool pool;
      pass_growing_blocks(pool, largest, std::max<std::size_t>(512_MiB / largest, 2),
                          largest / ratio);
      EXPECT_LE(pool.peak_reserved(), 1.35);
      EXPECT_LE(pool.all_pins(), kMostPins);
      pool.expect_lean_after_trim();
    }
  }
}

TEST_F(Leanness, APoolThatCannotReleaseLeavesFewOutgrownSlabsBehind) {
  // Doubling gives between two and four times the peak, by where the last size falls.
  for (const std::size_t largest : {60_MiB, 250_MiB, 300_MiB, 5_GiB}) {
    for (const std::size_t depth : {1U, 2U, 16U}) {
      SimulatedPool pool;
      pool.gpu_is_busy = true;
      pass_growing_blocks(pool, largest, depth, largest / 1024);
      EXPECT_LE(pool.peak_reserved(), largest == 250_MiB ? 2.5 : 4) << largest << ", " << depth;
    }
  }
}

TEST_F(Leanness, ManySmallBlocksTakeOverALargeSlabThatCannotBeReleased) {
  for (const bool gpu_is_busy : {true, false}) {
    SimulatedPool pool;
    pool.gpu_is_busy = gpu_is_busy;
    if (!gpu_is_busy) pool.max_spare = kUnlimited;
    pool.free(pool.allocate(1_GiB));
    fill(pool, 1_GiB, 1_MiB, 2_MiB);
    EXPECT_LE(pool.peak_reserved(), 1.35) << gpu_is_busy;
  }
}

TEST_F(Leanness, BlocksThatStayGetExactSlabsBesideSlabsThatCannotBeReleased) {
  SimulatedPool pool;
  pool.gpu_is_busy = true;
  for (const std::size_t bytes : {80_MiB, 100_MiB}) pool.free(pool.allocate(bytes));
  pool.allocate(130_MiB);
  const std::size_t before = pool.reserved();
  fill(pool, 20 * 130_MiB, 130_MiB, 130_MiB);
  EXPECT_EQ(pool.reserved() - before, 20 * 130_MiB);
}

TEST_F(Leanness, PinningEndsHoweverLongACacheOfUnlikeSizesRuns) {
  for (int run = 0; run < 4; ++run) {
    SimulatedPool pool;
    std::vector<std::pair<Address, std::size_t>> entries;
    std::size_t held = 0;
    for (int step = 0; step < 20'000; ++step) {
      const std::size_t bytes = between(1_MiB, 2_MiB) << between(0, 7);
      for (held += bytes; held > 1536_MiB; entries.pop_back()) {
        std::swap(entries[between(0, entries.size() - 1)], entries.back());
        pool.free(entries.back().first);
        held -= entries.back().second;
      }
      entries.emplace_back(pool.allocate(bytes), bytes);
    }
    EXPECT_LE(pool.all_pins(), kMostPins);
    EXPECT_LE(pool.peak_reserved(), 2.4);
  }
}

TEST_F(Leanness, SizesThatTakeTurnsStopReleasingEachOthersSlabs) {
  for (const std::size_t small : {200_KiB, 2_MiB, 20_MiB}) {
    SimulatedPool pool;
    for (int turn = 0; turn < 40; ++turn) {
      for (const Address block : fill(pool, 512_MiB, small, 2 * small)) pool.free(block);
      pool.free(pool.allocate(512_MiB));
    }
    EXPECT_LE(pool.peak_reserved(), 1.5) << small;
    EXPECT_LE(pool.all_pins(), kMostPins) << small;
  }
}

TEST_F(Leanness, EachEpochOfGrowingBatchesDoesNotPinThemAllAgain) {
  SimulatedPool pool;
  for (int epoch = 0; epoch < 30; ++epoch) pass_growing_blocks(pool, 300_MiB, 3, 0);
  EXPECT_LE(pool.peak_reserved(), 1.35);
  EXPECT_LE(pool.all_pins(), kMostPins);
}

TEST_F(Leanness, TheRoomBetweenAFewSurvivorsServesOtherSizes) {
  SimulatedPool pool;
  for (const std::size_t bytes : {8_MiB, 200_KiB, 2_MiB}) {
    const std::vector<Address> blocks = fill(pool, 1_GiB, bytes * 3 / 4, bytes);
    for (std::size_t index = 0; index < blocks.size(); ++index) {
      if (index % 10 != 0) pool.free(blocks[index]);
    }
  }
  EXPECT_LE(pool.peak_reserved(), 1.75);
}

}  // namespace
}  // namespace pinledger::slabs
