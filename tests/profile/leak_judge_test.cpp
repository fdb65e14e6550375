// Single rules of the verdict. verdict_bench tries many patterns.
#include <gtest/gtest.h>

#include "verdicts/habits.hpp"

namespace pinledger::test {
namespace {

using namespace std::chrono_literals;
using Stage = profile::Verdict::Stage;

class Judge : public testing::Test {
 protected:
  void start(const Options& options, std::vector<Habit> habits) {
    pool_ = std::make_unique<SimulatedPool>(options, 1);
    habits_ = std::move(habits);
  }
  SimulatedPool& pool() { return *pool_; }
  void run_until(double end) {
    while (pool().now() < end) {
      for (Habit& habit : habits_) habit(pool(), pool().now(), 0.25);
      pool().advance(0.25);
    }
  }
  std::optional<Stage> stage() {
    if (pool().leaks().empty()) return std::nullopt;
    return pool().leaks().front().verdict.stage;
  }
  /// In seconds, and at most `end`.
  double time_until_leaking(double end) {
    while (pool().now() < end && stage() != Stage::leaking) run_until(pool().now() + 1);
    return pool().now();
  }

 private:
  std::unique_ptr<SimulatedPool> pool_;
  std::vector<Habit> habits_;
};

TEST_F(Judge, ASmallLeakWithRoomToSpareWaitsForLeakAge) {
  start({}, {keeping({1, 1, 1_KiB})});
  run_until(60);
  EXPECT_EQ(stage(), Stage::growing);
  EXPECT_NEAR(time_until_leaking(2000), 600, 20);
}

TEST_F(Judge, ALeakThatSpendsTheBudgetWithinTheHourIsNamedInFiveMinutes) {
  for (const double per_second : {1.0 / 50, 0.2, 5.0}) {
    const auto bytes = static_cast<std::size_t>(256_MiB / (3500 * per_second));
    start({.budget = 256_MiB}, {keeping({1, per_second, bytes, true})});
    const double when = time_until_leaking(2000);
    EXPECT_LE(when, 300) << per_second;
    EXPECT_NEAR(static_cast<double>(pool().leaks().at(0).verdict.seconds_left), 3500 - when, 350);
  }
}

TEST_F(Judge, AFastLeakIsAProblemInTwentySecondsHoweverMuchRoomThereIs) {
  start({.budget = 4096_GiB}, {keeping({1, 5, 6_MiB})});
  EXPECT_LE(time_until_leaking(2000), 20);
}

TEST_F(Judge, ALeakHasItsOwnBytesAndPaceThoughItsLineLoadedWeightsToo) {
  start({.leak_age = 3s},
        {keeping({.line = 1, .per_second = 64, .bytes = 1_MiB, .is_even = true, .until = 1}),
         keeping({1, 1, 32_KiB, true})});
  run_until(100);
  const auto& [verdict, site] = pool().leaks().at(0);
  EXPECT_NEAR(static_cast<double>(site.live_bytes), 95 * 32_KiB, 6 * 32_KiB);
  EXPECT_EQ(site.live_bytes, site.live_blocks * 32_KiB);
  EXPECT_EQ(site.error_bytes, 0);
  EXPECT_NEAR(static_cast<double>(verdict.bytes_per_hour), 3600 * 32_KiB, 360 * 32_KiB);
  EXPECT_EQ(verdict.is_backlog, 0);
}

TEST_F(Judge, TheStatedErrorCoversMostEstimatesAndIsNotFarTooWide) {
  constexpr std::uint64_t kTruth = std::uint64_t{12} * 1000 * 64;
  int covered = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SimulatedPool sampled({.leak_age = 3s}, seed);
    for (int second = 0; second < 12; ++second) {
      for (int block = 0; block < 1000; ++block) sampled.allocate({}, 64);
      sampled.advance(1);
    }
    const profile::Site& site = sampled.leaks().at(0).site;
    const std::uint64_t error = site.error_bytes.value_or(0);
    EXPECT_LT(error, site.live_bytes / 5);
    covered += site.live_bytes + error >= kTruth && site.live_bytes <= kTruth + error ? 1 : 0;
  }
  EXPECT_GE(covered, 34);
}

TEST_F(Judge, WithNoSamplesALeakIsStillFoundInItsTag) {
  SimulatedPool unsampled({.leak_age = 3s, .sample_every = 0}, 1);
  for (int block = 0; block < 100; ++block) unsampled.allocate({.tag = 3}, 1_MiB);
  for (int second = 0; second < 40; ++second) {
    unsampled.advance(1);
    unsampled.allocate({.tag = 7}, 1_MiB);
  }
  const auto& [verdict, site] = unsampled.leaks().at(0);
  EXPECT_EQ(verdict.stage, Stage::leaking);
  EXPECT_EQ(site.tag, 7);
  EXPECT_LE(site.live_bytes, 40_MiB);
  EXPECT_TRUE(site.stack->empty());
}

TEST_F(Judge, RisingTrafficIsNoLeakWhileItsBlocksLiveNoLonger) {
  std::vector<Habit> habits;
  for (double from = 0; habits.size() < 100; from += 3) {
    habits.push_back(living({.line = 1, .per_second = 2, .bytes = 1_MiB, .from = from},
                            [](SimulatedPool& /*pool*/, double now) { return now + 5; }));
  }
  start({.leak_age = 3s}, std::move(habits));
  EXPECT_GE(time_until_leaking(300), 300);
}

TEST_F(Judge, AGrowingQueueIsToldFromBlocksThatAreNeverFreed) {
  start({.leak_age = 3s},
        {queueing({1, 50, 32_KiB}, [](SimulatedPool& /*pool*/, double now) { return 10 * now; })});
  run_until(60);
  EXPECT_EQ(pool().leaks().at(0).verdict.is_backlog, 1);
}

TEST_F(Judge, WithLeakAgeNeverNothingIsAProblem) {
  start({.leak_age = kNever}, {keeping({1, 5, 6_MiB})});
  run_until(100);
  EXPECT_EQ(stage(), Stage::growing);
}

TEST_F(Judge, ALeakThatIsFreedKeepsItsWorstFiguresUntilItTurnsOutToBeAnEpoch) {
  start({.leak_age = 3s}, {in_epochs({.line = 1,
                                      .per_second = 8,
                                      .bytes = 1_MiB,
                                      .is_even = true,
                                      .period = 40,
                                      .active_share = 0.5},
                                     20)});
  run_until(30);
  EXPECT_EQ(stage(), Stage::over);
  EXPECT_NEAR(static_cast<double>(pool().leaks().at(0).site.live_bytes), 160_MiB, 8_MiB);
  run_until(59);
  EXPECT_EQ(stage(), std::nullopt);
}

TEST_F(Judge, ALineWithLongEpochsIsNamedOnceItGrowsFarPastThem) {
  start({.leak_age = 3s},
        {in_epochs({.line = 1, .per_second = 0.2, .bytes = 32_KiB, .until = 1200}, 600),
         keeping({.line = 1, .per_second = 20, .bytes = 32_KiB, .from = 1300})});
  run_until(1300);
  ASSERT_NE(stage(), Stage::leaking);
  EXPECT_LE(time_until_leaking(3000), 1360);
}

}  // namespace
}  // namespace pinledger::test
