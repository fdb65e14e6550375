#include "profile/growth_trend.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <random>

namespace pinledger::profile {
namespace {

constexpr std::uint64_t kMinute = 60;
constexpr std::uint64_t kHour = 3600;

/// Whether the figure, as a function of seconds, looks like a leak at any time in that period.
/// The step is that of the default leak_age.
bool leaks(std::uint64_t from, std::uint64_t to,
           const std::function<std::uint64_t(std::uint64_t)>& figure) {
  TrendTracker watch;
  for (std::uint64_t now = 0; now <= to; now += 10) {
    const auto time = os::Clock::time_point(std::chrono::seconds(now));
    const profile::GrowthTrend trend = watch.observe(figure(now), time, std::chrono::seconds(200));
    if (now >= from && trend.rises >= kRisesOfALeak) return true;
  }
  return false;
}

/// The aged bytes of a full cache that replaces a random entry every 10 s.
class Cache {
 public:
  Cache(std::size_t entries, unsigned seed) : births_(entries), random_(seed) {}
  std::uint64_t operator()(std::uint64_t now) {
    births_[random_() % births_.size()] = now;
    std::uint64_t aged = 0;
    for (const std::uint64_t birth : births_) aged += now - birth > 10 * kMinute ? 1000 : 0;
    return aged;
  }

 private:
  std::vector<std::uint64_t> births_;
  std::mt19937 random_;
};

TEST(GrowthTrend, LeaksAreFoundWhetherSteadyOrRare) {
  EXPECT_TRUE(leaks(0, 17 * kMinute, [](auto now) { return now; }));
  for (const std::uint64_t gap : {21 * kMinute, kHour, 24 * kHour}) {
    EXPECT_TRUE(leaks(0, 6 * gap, [&](auto now) { return 1'000'000 + now / gap; })) << gap;
  }
}

TEST(GrowthTrend, ALeakIsFoundAfterADropAndBesideACache) {
  EXPECT_TRUE(
      leaks(0, 2 * kHour, [](auto now) { return now < kHour ? 100'000 : 60'000 + now / 10; }));
  EXPECT_TRUE(leaks(0, 12 * kHour,
                    [cache = Cache(100, 1)](auto now) mutable { return cache(now) + 10 * now; }));
}

TEST(GrowthTrend, LoadingOnceASawtoothAndFullCachesAreNoLeaks) {
  EXPECT_FALSE(leaks(0, 24 * kHour, [](auto now) { return std::min(now, 6 * kMinute); }));
  EXPECT_FALSE(leaks(0, 24 * kHour, [](auto now) { return now % 300; }));
  EXPECT_FALSE(leaks(2 * kHour, 24 * kHour, [](auto now) { return std::min(now, 30 * kMinute); }));
  for (unsigned seed = 0; seed < 30; ++seed) {
    EXPECT_FALSE(leaks(0, 12 * kHour, Cache(20 + 10 * seed, seed))) << seed;
  }
}

}  // namespace
}  // namespace pinledger::profile
