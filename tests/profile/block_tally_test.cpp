#include "profile/block_tally.hpp"

#include <gtest/gtest.h>

namespace pinledger::profile {
namespace {

TEST(BlockTally, PeriodsMergeAsTheyAgeButNeverSplitOrOverlap) {
  constexpr std::uint32_t kEpochs = 700;
  Millis time{};
  const os::System system{.now = [&] { return os::Clock::time_point(time); }};
  AgeClock clock(Millis(640), system);
  std::vector<Cohort> before;
  for (std::uint32_t now = kEpochs; now < 3 * kEpochs; now += 7) {
    time = now * clock.epoch_length();
    clock.tick();
    BlockTally tally({}, clock);
    for (std::uint32_t epoch = 0; epoch <= kEpochs; ++epoch) tally.add({.epoch = epoch}, 1);
    const std::vector<Cohort> cohorts = tally.cohorts();
    ASSERT_LT(cohorts.size(), 120);
    Millis next{};
    for (const Cohort& cohort : cohorts) {
      ASSERT_EQ(cohort.first_born, std::exchange(next, cohort.last_born + clock.epoch_length()));
      ASSERT_TRUE(before.empty() ||
                  std::ranges::count(before, cohort.first_born, &Cohort::first_born) == 1);
    }
    before = cohorts;
  }
}

}  // namespace
}  // namespace pinledger::profile
