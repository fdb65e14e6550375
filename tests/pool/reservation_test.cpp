// A reservation is a floor in bytes.
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using Reservations = AnyDriverTest;

TEST_F(Reservations, ASmallOneKeepsNoLargeSlabThatHappensToBeThere) {
  Pool pool;
  pool.allocate(128_MiB).release();
  pool.reserve(4_KiB);
  const Buffer larger = pool.allocate(200_MiB);
  EXPECT_LT(pool.stats().reserved_bytes, 256_MiB);
}

TEST_F(Reservations, OutlastGrowthAndKeepWhatWasPinnedBefore) {
  Pool pool;
  pool.allocate(128_MiB).release();
  pool.reserve(128_MiB);
  const Buffer larger = pool.allocate(200_MiB);
  const Buffer promised = pool.allocate(128_MiB);
  EXPECT_EQ(pool.stats().pins, 2);
}

TEST_F(Reservations, TheTimerReleasesOnlyWhatLiesAboveTheFloor) {
  Pool pool =
      pool_on_system({.max_spare = kUnlimited, .release_after = std::chrono::milliseconds(40)});
  pool.reserve(64_MiB);
  pool.reserve(64_MiB);
  pool.allocate(100_MiB).release();
  EXPECT_TRUE(eventually([&] {
    pass(std::chrono::seconds(1));
    return pool.stats().reserved_bytes == 64_MiB;
  }));
  wait_for_chores();
  pass(std::chrono::seconds(1));
  wait_for_chores();
  EXPECT_EQ(pool.stats().reserved_bytes, 64_MiB);
}

TEST_F(Reservations, EndWithATrim) {
  Pool pool;
  pool.reserve(128_MiB);
  EXPECT_EQ(pool.trim(), 128_MiB);
  pool.allocate(70_MiB).release();
  const Buffer larger = pool.allocate(100_MiB);
  EXPECT_LT(pool.stats().reserved_bytes, 128_MiB);
}

}  // namespace
}  // namespace pinledger::test
