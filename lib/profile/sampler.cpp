#include "profile/sampler.hpp"

#include <algorithm>
#include <cmath>

namespace pinledger::profile {

void Sampler::begin_round() noexcept {
  share_ = next_share_.exchange(0, std::memory_order_relaxed);
  samples_ = 0;
  salt_ = std::uniform_int_distribution<std::uint64_t>()(random_) | 1U;
  countdowns_ = {};
  lanes_ = {};
}

// A busy lane takes 320 samples, and then 16 each time that its allocations double.
void Sampler::widen(Lane& lane, std::size_t bytes, std::size_t every) const noexcept {
  constexpr unsigned kLongestIntervalLog = 50;
  const unsigned wider =
      std::min(std::max(lane.interval_log + 1U, static_cast<unsigned>(std::bit_width(bytes - 1))),
               kLongestIntervalLog);
  const bool is_past_every = std::uint64_t{1} << wider > every;
  if (is_past_every && samples_ < 320) return;
  const unsigned for_any_lane = samples_ < 128 ? kFullShare : samples_ < 1024 ? 16 : 4;
  if (lane.samples < (is_past_every ? for_any_lane : std::min(share_, for_any_lane))) return;
  lane = {.interval_log = static_cast<std::uint8_t>(wider)};
}

std::uint64_t Sampler::decide(std::uint64_t caller, std::size_t bytes, std::size_t every) noexcept {
  if (!was_used()) {
    begin_round();
    if (every == 0) countdowns_.fill(UINT64_MAX);
  }
  const std::size_t number = lane_of(caller, bytes);
  if (countdowns_[number] > bytes) {
    count(number, bytes);
    return 0;
  }
  if (every <= 1) return every;

  Lane& lane = lanes_[number];
  const std::uint64_t drawn_under = std::uint64_t{1} << lane.interval_log;
  ++samples_;
  if (lane.samples < kFullShare) ++lane.samples;
  widen(lane, bytes, every);
  if (lane.interval_log > 0) {
    std::exponential_distribution<double> gap(std::ldexp(1, -lane.interval_log));
    countdowns_[number] = static_cast<std::uint64_t>(std::ceil(gap(random_)));
  }
  return drawn_under;
}

double weight_of(std::size_t bytes, std::uint64_t interval) {
  if (interval <= 1) return 1;
  return -1 / std::expm1(-static_cast<double>(bytes) / static_cast<double>(interval));
}

}  // namespace pinledger::profile
