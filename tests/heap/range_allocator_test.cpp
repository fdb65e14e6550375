// The arenas. These slabs are addresses with no memory behind them.
#include "heap/range_allocator.hpp"

#include <gtest/gtest.h>
#include <sched.h>

#include <thread>

#include "pinledger/units.hpp"

namespace pinledger::heap {
namespace {

constexpr Address kBase = Address{1} << 40U;

ArenaChoice own_seat(RangeAllocator& ranges) {
  ArenaChoice choice;
  ranges.move_out(choice);
  return choice;
}

TEST(Arenas, AThreadThatKeepsWaitingMovesOut) {
  cpu_set_t cpus;
  ASSERT_EQ(::sched_getaffinity(0, sizeof cpus, &cpus), 0);
  if (CPU_COUNT(&cpus) < 2) GTEST_SKIP() << "threads seldom meet on one CPU";
  RangeAllocator ranges;
  ranges.add_slab({kBase, 4_MiB}, {});
  ArenaChoice choice;
  for (int round = 0; round < 10'000; ++round) ranges.free(*ranges.allocate({1_MiB}, choice));
  EXPECT_EQ(choice.home, 0);

  const std::jthread rival([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_GT(ranges.largest_hole(), 0);
  });
  while (choice.home == 0) ranges.free(*ranges.allocate({1_MiB}, choice));
  Extent* extent = ranges.allocate({1_MiB}, choice);
  EXPECT_EQ(extent->arena, choice.home);
}

TEST(Arenas, AThreadBorrowsAHoleBeforeItTakesOverAnEmptySlab) {
  RangeAllocator ranges;
  ArenaChoice first;
  ArenaChoice second = own_seat(ranges);
  Extent* used = ranges.add_slab({kBase, 8_MiB}, first, Cut{2_MiB});
  ranges.add_slab({kBase + 8_MiB, 4_MiB}, first);

  Extent* borrowed = ranges.allocate({4_MiB}, second);
  EXPECT_EQ(borrowed->range().begin, kBase + 2_MiB);
  EXPECT_EQ(borrowed->arena, first.home);
  Extent* taken = ranges.allocate({3_MiB}, second);
  EXPECT_EQ(taken->range().begin, kBase + 8_MiB);
  EXPECT_EQ(taken->arena, second.home);
  EXPECT_EQ(ranges.allocate({3_MiB}, first), nullptr);
  EXPECT_EQ(ranges.free_bytes(), 3_MiB);

  for (Extent* extent : {used, taken, borrowed}) ranges.free(*extent);
  EXPECT_TRUE(ranges.remove_slab(kBase));
  EXPECT_TRUE(ranges.remove_slab(kBase + 8_MiB));
  EXPECT_EQ(ranges.free_bytes(), 0);
}

TEST(Arenas, ABusyThreadTakesOverAnEmptySlabOrElseAsksForOneWithinABound) {
  RangeAllocator ranges;
  ArenaChoice choice = own_seat(ranges);
  ranges.add_slab({kBase, 64_MiB}, {});
  const auto wish = [&] {
    choice.largest_loan = 20_MiB;
    ranges.make_busy(choice);
    return std::exchange(choice.wanted_slab, 0);
  };
  EXPECT_EQ(wish(), 0);
  // The slab is now its own, and takes blocks of all sizes.
  for (const std::size_t bytes : {40_MiB, 128_KiB}) {
    const Extent* extent = ranges.allocate({bytes}, choice);
    ASSERT_NE(extent, nullptr);
    EXPECT_EQ(extent->arena, choice.home);
  }
  EXPECT_EQ(wish(), 64_MiB);
  ranges.add_slab({kBase + 64_MiB, 64_MiB}, choice);
  EXPECT_EQ(wish(), 0);
}

TEST(Arenas, ABusyThreadAsksForNoSlabInAPoolThatHasReserved) {
  RangeAllocator ranges;
  ArenaChoice choice = own_seat(ranges);
  ranges.add_slab({kBase, 64_MiB}, {}, Cut{1_MiB});
  ranges.reserve({kGranule}, SIZE_MAX);
  ranges.make_busy(choice);
  EXPECT_EQ(choice.wanted_slab, 0);
}

TEST(Arenas, SlabsThatEndInAnotherArenaCostNoMetadata) {
  RangeAllocator ranges;
  ArenaChoice other = own_seat(ranges);
  const auto extents_after = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      ranges.add_slab({kBase, 4_MiB}, {});
      ranges.free(*ranges.allocate({1_MiB}, other));
      ranges.remove_slab(kBase);
    }
    std::size_t count = 0;
    ranges.for_each_extent([&](const Extent& /*extent*/) { ++count; });
    return count;
  };
  const std::size_t at_first = extents_after(1);
  EXPECT_EQ(extents_after(2000), at_first);
}

// There are more threads than arenas, and just enough room for all of them.
TEST(Arenas, NoRequestFailsWhileSomeArenaHasRoom) {
  constexpr std::size_t kThreads = RangeAllocator::kMostArenas + 8;
  RangeAllocator ranges;
  for (std::size_t slab = 0; slab < kThreads / 2; ++slab) {
    ranges.add_slab({kBase + slab * 2_MiB, 2_MiB}, {});
  }
  std::array<std::atomic<bool>, kThreads> in_use{};
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      ArenaChoice choice = own_seat(ranges);
      for (int round = 0; round < 2000; ++round) {
        Extent* extent = ranges.allocate({1_MiB}, choice);
        ASSERT_NE(extent, nullptr);
        std::atomic<bool>& place = in_use.at((extent->begin - kBase) / 1_MiB);
        ASSERT_FALSE(place.exchange(true));
        if (round % 8 != 0) std::this_thread::yield();
        place = false;
        ranges.free(*extent);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(ranges.survey_empty_slabs().size(), kThreads / 2);
  EXPECT_EQ(ranges.free_bytes(), kThreads * 1_MiB);
}

}  // namespace
}  // namespace pinledger::heap
