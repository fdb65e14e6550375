#include "profile/growth_trend.hpp"

#include <algorithm>

namespace pinledger::profile {

void TrendTracker::Scale::end_step(os::Clock::time_point now, os::Clock::duration step) {
  const auto patience = std::max<os::Clock::duration>(std::chrono::seconds(30), 6 * step);
  if (floor_ < level_ || now - last_rise_ > patience) rises_ = 0;
  level_ = std::min(level_, floor_);
  // A rise that is no larger than the recent falls is noise, such as a full cache makes.
  if (floor_ - level_ > *std::max_element(falls_.begin(), falls_.end())) {
    if (rises_++ == 0) {
      first_rise_ = now;
      base_ = level_;
    }
    last_rise_ = now;
    level_ = floor_;
  }
  std::shift_right(falls_.begin(), falls_.end(), 1);
  falls_[0] = 0;
  floor_ = UINT64_MAX;
  step_began_ = now;
}

GrowthTrend TrendTracker::Scale::observe(std::uint64_t bytes, os::Clock::time_point now,
                                         os::Clock::duration step) {
  if (!step_began_) step_began_ = now;
  floor_ = std::min(floor_, bytes);
  high_ = std::max(high_, bytes);
  falls_[0] = std::max(falls_[0], high_ - bytes);
  if (now - *step_began_ >= step) {
    end_step(now, step);
    high_ = bytes;
  }
  if (rises_ == 0) return {};
  const auto length = std::chrono::floor<std::chrono::milliseconds>(last_rise_ - first_rise_);
  return {rises_, level_ - base_, static_cast<std::uint64_t>(length.count())};
}

GrowthTrend TrendTracker::observe(std::uint64_t bytes, os::Clock::time_point now,
                                  os::Clock::duration step) {
  GrowthTrend longest;
  for (Scale& scale : scales_) {
    const GrowthTrend trend = scale.observe(bytes, now, step);
    if (trend.rises > longest.rises) longest = trend;
    step *= 4;
  }
  return longest;
}

}  // namespace pinledger::profile
