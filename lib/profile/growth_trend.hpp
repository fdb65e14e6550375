#pragma once

#include <array>
#include <optional>

#include "os/system.hpp"

namespace pinledger::profile {

/// How the lowest value of a figure has been rising. All zero if it has not lately. Ledgers store
/// this struct, so it can't change.
struct GrowthTrend {
  std::uint64_t rises = 0;
  std::uint64_t bytes = 0;
  std::uint64_t milliseconds = 0;
};

/// Memory that is loaded within two steps rises fewer times than this.
inline constexpr std::uint64_t kRisesOfALeak = 4;

/// Tells a figure that keeps growing from one that rose once, or that rises and falls. It follows
/// the figure's floor in each step of time, since a leak's floor never falls. It does so for steps
/// 4, 16, 64 and 256 times as long too, which finds a leak that comes once an hour or once a day.
class TrendTracker {
 public:
  /// Returns the trend with the most rises.
  GrowthTrend observe(std::uint64_t bytes, os::Clock::time_point now, os::Clock::duration step);

 private:
  class Scale {
   public:
    GrowthTrend observe(std::uint64_t bytes, os::Clock::time_point now, os::Clock::duration step);

   private:
    void end_step(os::Clock::time_point now, os::Clock::duration step);

    std::optional<os::Clock::time_point> step_began_;
    std::uint64_t floor_ = UINT64_MAX;
    std::uint64_t high_ = 0;
    std::array<std::uint64_t, 4> falls_{};  // the deepest in this step, and in those before

    std::uint64_t rises_ = 0;
    std::uint64_t base_ = 0;
    std::uint64_t level_ = 0;  // the floor at the last rise
    os::Clock::time_point first_rise_;
    os::Clock::time_point last_rise_;
  };

  std::array<Scale, 5> scales_;
};

}  // namespace pinledger::profile
