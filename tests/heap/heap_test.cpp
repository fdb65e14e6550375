// The heap never touches its slabs, so these tests give it addresses with no memory behind them.
#include "heap/heap.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "pinledger/units.hpp"

namespace pinledger::heap {
namespace {

constexpr Address kBase = Address{1} << 40U;

Address allocate(Heap& heap, std::size_t bytes, std::size_t alignment = kSmallestBlock) {
  return address_of(heap.allocate({bytes, alignment, {}}));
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
  heap.add_slab({kBase, 4_MiB});
  heap.add_slab({kBase + 4_MiB, 4_MiB});
  EXPECT_EQ(allocate(heap, 4_MiB + 1), 0);
  ASSERT_TRUE(heap.free(heap.find(allocate(heap, 4_MiB))));
  EXPECT_EQ(allocate(heap, 4_MiB + 1), 0);
}

TEST(Heap, TakesTheSmallestHoleThatFits) {
  Heap heap;
  heap.add_slab({kBase, 64_MiB});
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
  heap.add_slab({kBase, 1_GiB});
  std::vector<Address> blocks;
  blocks.reserve(20000);
  for (std::size_t i = 0; i < 20000; ++i) blocks.push_back(allocate(heap, 1 + i * 13 % 64_KiB));
  for (const Address block : blocks) ASSERT_TRUE(heap.free(heap.find(block)));
  // A cached block holds its whole span, so the bound on the cache is not the bound here.
  EXPECT_GT(heap.ranges().free_bytes(), 1_GiB - 4 * ThreadCache::kMostBytes);
}

TEST(Heap, RandomBlocksNeverOverlapAndAllComeBack) {
  Heap heap;
  for (std::size_t slab = 0; slab < 4; ++slab) heap.add_slab({kBase + slab * 16_MiB, 16_MiB});
  std::mt19937_64 random(1);
  std::map<Address, std::size_t> live;
  std::size_t live_bytes = 0;
  for (int step = 0; step < 50000; ++step) {
    const std::size_t bytes = 1 + random() % (std::size_t{1} << random() % 22);
    const std::size_t alignment = std::size_t{1} << (random() % 8 == 0 ? random() % 22 : 8);
    if (const Address block = random() % 2 == 0 ? allocate(heap, bytes, alignment) : 0) {
      ASSERT_EQ(block % alignment, 0);
      const auto after = live.lower_bound(block);
      ASSERT_TRUE(after == live.end() || block + bytes <= after->first);
      ASSERT_TRUE(after == live.begin() ||
                  std::prev(after)->first + std::prev(after)->second <= block);
      live[block] = bytes;
      live_bytes += bytes;
    } else if (const auto victim = live.lower_bound(kBase + random() % 64_MiB);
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
}

}  // namespace
}  // namespace pinledger::heap
