#pragma once

#include <atomic>
#include <cstdint>
#include <random>

#include "heap/relaxed.hpp"
#include "os/system.hpp"

namespace pinledger::detail {

/// Picks one thread's allocations at random, on average one in each `every` bytes. A stack takes
/// microseconds, so a thread that would take more than about 500 a second has its interval
/// doubled until it doesn't. Each sample is weighted by the interval that it was drawn under, so
/// totals stay unbiased. Only relax() is for other threads.
class Sampler {
 public:
  /// True, and counted, unless the allocation may be a sample.
  [[nodiscard]] bool lets_pass(std::size_t bytes) noexcept {
    const std::uint64_t left = countdown_;
    if (left <= bytes) [[unlikely]]
      return false;
    countdown_ = left - bytes;
    return true;
  }

  /// For an allocation that was not let pass. Returns the interval if it is a sample, else 0.
  std::uint64_t decide(std::size_t bytes, std::size_t every) noexcept;

  /// Ends a long interval, which a thread that has slowed down would take for ever to get through.
  void relax() noexcept;

 private:
  void draw() noexcept;
  void adapt(std::size_t every) noexcept;

  static constexpr std::chrono::milliseconds kTimeForASample{2};
  static constexpr std::chrono::nanoseconds kMostCredit = 256 * kTimeForASample;

  heap::Relaxed<std::uint64_t> countdown_;
  std::atomic<bool> drawn_{false};
  std::atomic<bool> stretched_{false};
  std::uint64_t interval_ = 0;
  std::chrono::nanoseconds credit_ = kMostCredit;
  os::Clock::time_point credited_until_ = os::Clock::now();
  std::minstd_rand random_{static_cast<std::uint32_t>(credited_until_.time_since_epoch().count())};
};

/// How many allocations of `bytes` one sample stands for.
double weight_of(std::size_t bytes, std::uint64_t interval);

}  // namespace pinledger::detail
