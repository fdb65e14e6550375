// Which blocks may share a slab. These slabs are addresses with no memory behind them.
#include <gtest/gtest.h>

#include "heap/range_allocator.hpp"
#include "pinledger/units.hpp"

namespace pinledger::heap {
namespace {

class Bands : public testing::Test {
 protected:
  /// Adds a slab, and returns its first block.
  Extent* add_slab(std::size_t bytes, std::size_t first) {
    end_ += bytes;
    return ranges_.add_slab({end_ - bytes, bytes}, choice_, Cut{first});
  }
  Extent* allocate(std::size_t bytes, Reach reach = Reach::band) {
    return ranges_.allocate({bytes}, choice_, reach);
  }
  RangeAllocator& ranges() { return ranges_; }

 private:
  RangeAllocator ranges_;
  ArenaChoice choice_;
  Address end_ = Address{1} << 40U;
};

TEST_F(Bands, ASmallBlockKeepsOutOfTheSlabOfALargeOneUnlessThePoolCannotGrow) {
  add_slab(110_MiB, 100_MiB);
  EXPECT_EQ(allocate(1_MiB), nullptr);
  EXPECT_NE(allocate(1_MiB, Reach::anywhere), nullptr);
  EXPECT_EQ(allocate(1_MiB), nullptr);
}

TEST_F(Bands, OneOfTheSmallestSlabsTakesAllSizes) {
  add_slab(4_MiB, 3_MiB);
  add_slab(4_MiB, 3_MiB);
  EXPECT_NE(allocate(768_KiB), nullptr);
  EXPECT_EQ(allocate(768_KiB), nullptr);
}

TEST_F(Bands, StaySuspendedUntilThePoolHasGrown) {
  add_slab(110_MiB, 100_MiB);
  ranges().suspend_bands();
  EXPECT_NE(allocate(1_MiB), nullptr);
  add_slab(110_MiB, 100_MiB);
  EXPECT_EQ(allocate(1_MiB), nullptr);
}

TEST_F(Bands, ABlockMayFillTheHolesOfTheBandBelow) {
  add_slab(16_MiB, 1_MiB);
  EXPECT_EQ(allocate(5_MiB), nullptr);
  EXPECT_NE(allocate(4_MiB), nullptr);
}

TEST_F(Bands, AnEmptySlabTakesAFirstBlockOfAnEighthOfItsSize) {
  ranges().free(*add_slab(256_MiB, 256_MiB));
  EXPECT_EQ(allocate(31_MiB), nullptr);
  ranges().free(*allocate(32_MiB));
  ranges().free(*allocate(1_MiB, Reach::anywhere));
  ranges().widen_band(band_of(1_MiB), 256_MiB);
  ranges().free(*allocate(1_MiB));
  ranges().restore_bands();
  EXPECT_EQ(allocate(1_MiB), nullptr);
}

TEST_F(Bands, AnEmptySlabThatIsASmallPartOfThePoolTakesAnyBlock) {
  ranges().free(*add_slab(64_MiB, 64_MiB));
  EXPECT_EQ(allocate(128_KiB), nullptr);
  add_slab(256_MiB, 256_MiB);
  EXPECT_NE(allocate(128_KiB), nullptr);
}

TEST_F(Bands, ABandThatIsMostlyEmptyGivesUpItsSlabs) {
  add_slab(64_MiB, 128_KiB);
  for (int block = 0; block < 7; ++block) EXPECT_NE(allocate(8_MiB), nullptr) << block;
}

TEST_F(Bands, ReservedSlabsTakeAllSizesWhetherEmptyOrInUse) {
  Extent* large = add_slab(1_GiB, 900_MiB);
  ranges().reserve({kGranule}, SIZE_MAX);
  Extent* small = allocate(128_KiB);
  ASSERT_NE(small, nullptr);
  ranges().free(*small);
  ranges().free(*large);
  EXPECT_NE(allocate(128_KiB), nullptr);
  EXPECT_NE(allocate(900_MiB), nullptr);
}

TEST_F(Bands, AReservationOpensNoMoreSlabsThanItNeeds) {
  ranges().free(*add_slab(1_GiB, 1_GiB));
  ranges().free(*add_slab(16_MiB, 16_MiB));
  ranges().reserve({1_MiB}, 16);
  for (int block = 0; block < 16; ++block) EXPECT_NE(allocate(1_MiB), nullptr);
  EXPECT_EQ(allocate(1_MiB), nullptr);
}

}  // namespace
}  // namespace pinledger::heap
