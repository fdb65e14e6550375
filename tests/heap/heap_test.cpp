// The heap never touches its slabs, so these tests give it addresses with no memory behind them.
#include "heap/heap.hpp"

#include <gtest/gtest.h>

#include <latch>
#include <map>
#include <random>
#include <thread>

#include "pinledger/units.hpp"

namespace pinledger::heap {
namespace {

constexpr Address kFirstSlab = Address{1} << 40U;

Address allocate(Heap& heap, std::size_t bytes, std::size_t alignment = kSmallestBlock) {
  return address_of(heap.allocate({bytes, alignment, {}}));
}

void free_block(Heap& heap, Address block) {
  const Block found = heap.find(block);
  ASSERT_TRUE(found && heap.free(found));
}

/// Leaves a block of that size in this thread's cache, and returns its address.
Address cache_large_block(Heap& heap, std::size_t bytes) {
  Address block = 0;
  for (int round = 0; round < 4; ++round) free_block(heap, block = allocate(heap, bytes));
  return block;
}

TEST(SizeClasses, WasteAtMostAQuarterAboveTheSmallestSteps) {
  for (std::size_t bytes = 1; bytes <= kLargestSmallBlock; ++bytes) {
    const std::size_t block = kSizeClasses[class_of(bytes)].block_bytes;
    ASSERT_GE(block, bytes);
    ASSERT_LT(block - bytes, std::max(kSmallestBlock, bytes / 4 + 1));
  }
}

TEST(Heap, NoBlockCrossesFromOneSlabToTheNext) {
  Heap heap;
  heap.add_slab({kFirstSlab, 4_MiB});
  heap.add_slab({kFirstSlab + 4_MiB, 4_MiB});
  EXPECT_EQ(allocate(heap, 4_MiB + 1), 0);
  ASSERT_TRUE(heap.free(heap.find(allocate(heap, 4_MiB))));
  EXPECT_EQ(allocate(heap, 4_MiB + 1), 0);
}

TEST(Heap, TakesTheSmallestHoleThatFits) {
  Heap heap;
  heap.add_slab({kFirstSlab, 64_MiB});
  heap.ranges().reserve({kGranule}, SIZE_MAX);
  std::map<std::size_t, Address> holes;
  for (const std::size_t bytes : {9_MiB, 3_MiB, 5_MiB}) {
    holes[bytes] = allocate(heap, bytes);
    allocate(heap, 1_MiB);
  }
  for (const auto& [bytes, address] : holes) ASSERT_TRUE(heap.free(heap.find(address)));
  heap.drain_caches();
  EXPECT_EQ(allocate(heap, 4_MiB), holes[5_MiB]);
  EXPECT_EQ(allocate(heap, 3_MiB), holes[3_MiB]);
}

TEST(Heap, AThreadsCacheIsBounded) {
  Heap heap;
  heap.add_slab({kFirstSlab, 1_GiB});
  std::vector<Address> blocks;
  blocks.reserve(20000);
  for (std::size_t i = 0; i < 20000; ++i) blocks.push_back(allocate(heap, 1 + i * 13 % 64_KiB));
  for (const Address block : blocks) free_block(heap, block);
  // A cached block holds its whole span, so the bound on the cache is not the bound here.
  EXPECT_GT(heap.ranges().free_bytes(), 1_GiB - 4 * ThreadCache::kMostBytes);
}

TEST(Heap, ALargeBlockOfARepeatedSizeIsCachedAndStillCountsAsFree) {
  Heap heap;
  heap.add_slab({kFirstSlab, 8_MiB});
  const Address block = cache_large_block(heap, 4_MiB);
  EXPECT_EQ(heap.ranges().free_bytes(), 4_MiB);
  EXPECT_EQ(heap.usage().free, 8_MiB);
  EXPECT_FALSE(heap.try_free(block)) << "a double free";
  EXPECT_FALSE(heap.free(heap.find(block)));
  EXPECT_EQ(heap.live_block_around(block + 1), 0);
  heap.for_each_block([](BlockInfo /*info*/, std::size_t bytes) { ADD_FAILURE() << bytes; });

  std::thread([&] { heap.drain_caches(); }).join();
  EXPECT_TRUE(heap.remove_slab({kFirstSlab, 8_MiB}));
}

TEST(Heap, AThreadCachesABoundedSumOfLargeBlocks) {
  Heap heap;
  heap.add_slab({kFirstSlab, 1_GiB});
  std::vector<Address> blocks(100);
  for (Address& block : blocks) block = allocate(heap, 8_MiB);
  for (const Address block : blocks) free_block(heap, block);
  EXPECT_EQ(heap.ranges().free_bytes(), 1_GiB - LargeCache::kMostBytes);
}

TEST(Heap, AThreadThatOnlyFreesCachesNoLargeBlock) {
  Heap heap;
  heap.add_slab({kFirstSlab, 64_MiB});
  std::vector<Address> blocks(8);
  for (Address& block : blocks) block = allocate(heap, 8_MiB);
  std::thread([&] {
    for (const Address block : blocks) free_block(heap, block);
  }).join();
  EXPECT_EQ(heap.ranges().free_bytes(), 64_MiB);
}

TEST(Heap, SmallBlocksThatAnotherThreadFreedAreReusedAndAllComeBack) {
  Heap heap;
  heap.add_slab({kFirstSlab, 32_MiB});
  std::vector<Address> blocks(7000);
  for (int round = 0; round < 3; ++round) {
    for (Address& block : blocks) ASSERT_NE(block = allocate(heap, 4_KiB), 0);
    std::thread([&] {
      for (const Address block : blocks) free_block(heap, block);
    }).join();
    ASSERT_EQ(heap.usage().free, 32_MiB);
  }
  heap.drain_caches();
  EXPECT_TRUE(heap.remove_slab({kFirstSlab, 32_MiB}));
}

TEST(Heap, ThePeakOfOneThreadIsExactHoweverFastItIs) {
  Heap heap;
  heap.add_slab({kFirstSlab, 128_MiB});
  heap.ranges().reserve({kGranule}, SIZE_MAX);
  for (int round = 0; round < 10'000; ++round) {
    free_block(heap, allocate(heap, round == 9'000 ? 40_MiB + 1 : 30_MiB));
  }
  EXPECT_EQ(heap.usage().peak_live, 40_MiB + 1);
}

TEST(Heap, ThreadsThatWereFastLeaveNoErrorInALaterPeak) {
  constexpr std::size_t kThreads = 4;
  Heap heap;
  heap.add_slab({kFirstSlab, 1_GiB});
  heap.ranges().reserve({kGranule}, SIZE_MAX);
  std::latch all_have_caches(kThreads);
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < 5'000; ++round) free_block(heap, allocate(heap, 30_MiB));
      allocate(heap, 30_MiB);
      all_have_caches.arrive_and_wait();
    });
  }
  threads.clear();
  heap.reset_peak();
  free_block(heap, allocate(heap, 500_MiB));
  EXPECT_EQ(heap.usage().peak_live, kThreads * 30_MiB + 500_MiB);
}

TEST(Heap, RandomBlocksNeverOverlapAndAllComeBack) {
  Heap heap;
  for (std::size_t slab = 0; slab < 4; ++slab) heap.add_slab({kFirstSlab + slab * 16_MiB, 16_MiB});
  std::mt19937_64 random(1);
  std::map<Address, std::size_t> live;
  std::size_t live_bytes = 0;
  for (int step = 0; step < 50000; ++step) {
    const std::size_t any_size = 1 + random() % (std::size_t{1} << random() % 22);
    const std::size_t bytes = random() % 2 == 0 ? any_size : std::bit_ceil(any_size);
    if (step % 10'000 == 2'000) heap.ranges().suspend_bands();
    if (step % 10'000 == 4'000) heap.ranges().restore_bands();
    if (step == 45'000) heap.ranges().reserve({kGranule}, SIZE_MAX);
    const std::size_t alignment = std::size_t{1} << (random() % 8 == 0 ? random() % 22 : 8);
    if (const Address block = random() % 2 == 0 ? allocate(heap, bytes, alignment) : 0) {
      ASSERT_EQ(block % alignment, 0);
      const auto after = live.lower_bound(block);
      ASSERT_TRUE(after == live.end() || block + bytes <= after->first);
      ASSERT_TRUE(after == live.begin() ||
                  std::prev(after)->first + std::prev(after)->second <= block);
      live[block] = bytes;
      live_bytes += bytes;
    } else if (const auto victim = live.lower_bound(kFirstSlab + random() % 64_MiB);
               victim != live.end()) {
      ASSERT_TRUE(heap.free(heap.find(victim->first)));
      live_bytes -= victim->second;
      live.erase(victim);
    }
    const Usage usage = heap.usage();
    ASSERT_EQ(usage.live, live_bytes);
    ASSERT_EQ(usage.live + usage.padding + usage.free, 64_MiB);
  }
  for (const auto& [block, bytes] : live) ASSERT_TRUE(heap.free(heap.find(block)));
  heap.drain_caches();
  EXPECT_EQ(heap.ranges().survey_empty_slabs().size(), 4);
  for (const BandUse band : heap.ranges().take_census().bands) {
    EXPECT_EQ(band.slab_bytes, 0);
    EXPECT_EQ(band.used_bytes, 0);
  }
}

}  // namespace
}  // namespace pinledger::heap
