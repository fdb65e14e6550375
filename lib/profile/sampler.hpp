#pragma once

#include <atomic>
#include <cstdint>
#include <random>

#include "base/range.hpp"
#include "base/relaxed.hpp"
#include "os/system.hpp"

namespace pinledger::profile {

/// Picks one thread's allocations at random, on average one in each `every` bytes. A stack takes
/// microseconds, so a thread that would take more than about 500 a second has its interval
/// doubled until it doesn't. Each sample is weighted by the interval that it was drawn under, so
/// totals stay unbiased. Only relax() is for other threads.
class Sampler {
 public:
  /// Whether the allocation may be a sample. Pass it to decide(), or if not, to count().
  [[nodiscard]] bool is_due(std::size_t bytes) const noexcept { return countdown_ <= bytes; }
  void count(std::size_t bytes) noexcept { countdown_ = minus_or_zero(countdown_, bytes); }

  /// Returns the interval if the allocation is a sample, else 0.
  std::uint64_t decide(std::size_t bytes, std::size_t every) noexcept;

  /// Ends a long interval, which a thread that has slowed down would take for ever to get through.
  void relax() noexcept;

 private:
  bool lets_pass(std::size_t bytes) noexcept;
  void draw() noexcept;
  void adapt(std::size_t every) noexcept;

  static constexpr std::chrono::milliseconds kTimeForASample{2};
  static constexpr std::chrono::nanoseconds kMostCredit = 256 * kTimeForASample;

  Relaxed<std::uint64_t> countdown_;
  std::atomic<bool> drawn_{false};
  std::atomic<bool> stretched_{false};
  std::uint64_t interval_ = 0;
  std::chrono::nanoseconds credit_ = kMostCredit;
  os::Clock::time_point credited_until_ = os::Clock::now();
  std::minstd_rand random_{static_cast<std::uint32_t>(credited_until_.time_since_epoch().count())};
};

/// How many allocations of `bytes` one sample stands for.
double weight_of(std::size_t bytes, std::uint64_t interval);

}  // namespace pinledger::profile
