#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <random>

#include "os/system.hpp"

namespace pinledger::profile {

/// Tells most callers apart at no cost, unlike a stack. It is where the function that this is
/// inlined into returns to, and how deep the stack is there.
[[gnu::always_inline]] inline std::uint64_t caller_key() noexcept {
  return reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)) ^
         reinterpret_cast<std::uintptr_t>(__builtin_dwarf_cfa()) << 24U;
}

/// Picks the allocations of one thread whose stacks are kept. A stack takes microseconds, so a busy
/// thread can afford only about 500 a second, and one busy line must not use them all up.
///
/// So allocations are dealt into lanes, by their caller and their size, and each lane is sampled by
/// itself. At the start of a round every allocation is a sample. A lane that has had its share goes
/// on with one sample in so many bytes, at random, and keeps doubling that interval. Each sample is
/// weighted by the interval that it was drawn under, so totals are unbiased. Each round deals
/// anew, so that no quiet line shares a busy one's lane for long.
///
/// Only end_round() and was_used() are for other threads.
class Sampler {
 public:
  /// How many allocations in a row a quiet lane may sample, at most.
  static constexpr unsigned kFullShare = 64;

  Sampler() : Sampler(static_cast<std::uint64_t>(os::Clock::now().time_since_epoch().count())) {}
  explicit Sampler(std::uint64_t seed) : random_(static_cast<std::uint32_t>(seed)) {}

  [[nodiscard]] std::size_t lane_of(std::uint64_t caller, std::size_t bytes) const noexcept {
    const auto size = static_cast<std::uint64_t>(std::countl_zero(bytes | 1U));
    return ((caller ^ size << 48U) * salt_) >> (64 - kLaneBits);
  }
  /// Whether the allocation may be a sample. Pass it to decide(), or if not, to count().
  [[nodiscard]] bool is_due(std::size_t lane, std::size_t bytes) const noexcept {
    return countdowns_[lane] <= bytes || next_share_.load(std::memory_order_relaxed) != 0;
  }
  void count(std::size_t lane, std::size_t bytes) noexcept { countdowns_[lane] -= bytes; }

  /// Returns the interval if the allocation is a sample, else 0. No interval is longer than `every`
  /// unless the thread is busy. An `every` of 1 samples all, and 0 none.
  std::uint64_t decide(std::uint64_t caller, std::size_t bytes, std::size_t every) noexcept;

  /// Call it each second. `share` is from 1 to kFullShare.
  void end_round(unsigned share) noexcept { next_share_.store(share, std::memory_order_relaxed); }
  /// Whether the thread has allocated since end_round().
  [[nodiscard]] bool was_used() const noexcept {
    return next_share_.load(std::memory_order_relaxed) == 0;
  }

 private:
  static constexpr unsigned kLaneBits = 6;
  static constexpr std::size_t kLanes = std::size_t{1} << kLaneBits;

  struct Lane {
    std::uint8_t interval_log = 0;
    std::uint8_t samples = 0;  ///< under this interval
  };

  void begin_round() noexcept;
  void widen(Lane& lane, std::size_t bytes, std::size_t every) const noexcept;

  std::uint64_t salt_ = 1;
  std::atomic<unsigned> next_share_{kFullShare};  // 0 while a round goes on
  std::array<std::uint64_t, kLanes> countdowns_{};
  std::array<Lane, kLanes> lanes_{};
  unsigned share_ = 0;
  unsigned samples_ = 0;  // in this round
  std::minstd_rand random_;
};

/// How many allocations of `bytes` one sample stands for.
double weight_of(std::size_t bytes, std::uint64_t interval);

/// What one sample adds to the variance of a sum of weighted bytes.
inline double variance_of(std::size_t bytes, double weight) {
  return static_cast<double>(bytes) * static_cast<double>(bytes) * weight * (weight - 1);
}

}  // namespace pinledger::profile
