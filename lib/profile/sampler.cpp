#include "profile/sampler.hpp"

#include <algorithm>
#include <cmath>

namespace pinledger::profile {
namespace {

constexpr std::uint64_t kLongestInterval = std::uint64_t{1} << 50U;

}  // namespace

bool Sampler::lets_pass(std::size_t bytes) noexcept {
  if (is_due(bytes)) return false;
  count(bytes);
  return true;
}

void Sampler::draw() noexcept {
  std::exponential_distribution<double> gap(1 / static_cast<double>(interval_));
  countdown_ = static_cast<std::uint64_t>(std::ceil(gap(random_)));
}

void Sampler::adapt(std::size_t every) noexcept {
  const os::Clock::time_point now = os::Clock::now();
  credit_ = std::min(kMostCredit, credit_ + (now - credited_until_));
  credited_until_ = now;
  // Each change leaves credit for many samples, so that no single one stands for much of the total.
  if (credit_ == kMostCredit) {
    interval_ = 0;
  } else if (credit_.count() < 0) {
    interval_ *= 2;
    credit_ = kMostCredit / 4;
  } else if (credit_ > kMostCredit / 2 && interval_ > every) {
    interval_ /= 2;
    credit_ = kMostCredit / 4;
  }
  interval_ = std::min(std::max<std::uint64_t>(interval_, every), kLongestInterval);
  stretched_.store(interval_ > every, std::memory_order_relaxed);
}

std::uint64_t Sampler::decide(std::size_t bytes, std::size_t every) noexcept {
  if (lets_pass(bytes)) return 0;
  if (every == 1) return 1;
  if (every == 0) {
    countdown_ = UINT64_MAX;
    return 0;
  }
  // The distribution has no memory, so a fresh draw at any time is fair.
  if (!drawn_.exchange(true, std::memory_order_relaxed)) {
    adapt(every);
    draw();
    if (lets_pass(bytes)) return 0;
  }
  const std::uint64_t drawn_under = interval_;
  credit_ -= kTimeForASample;
  adapt(every);
  draw();
  return drawn_under;
}

void Sampler::relax() noexcept {
  if (!stretched_.load(std::memory_order_relaxed)) return;
  drawn_.store(false, std::memory_order_relaxed);
  countdown_ = 0;  // its thread may overwrite this, and then the next call has another try
}

double weight_of(std::size_t bytes, std::uint64_t interval) {
  if (interval <= 1) return 1;
  return -1 / std::expm1(-static_cast<double>(bytes) / static_cast<double>(interval));
}

}  // namespace pinledger::profile
