#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

#include <pinledger/options.hpp>

#include "heap/slot.hpp"
#include "os/system.hpp"

namespace pinledger::profile {

using Millis = std::chrono::milliseconds;

/// Time in epochs of 1/64 of `leak_age`, so that an allocation reads a variable and not the clock.
/// A block counts as aged up to two epochs late, and never early. Thread-safe.
class AgeClock {
 public:
  AgeClock(std::chrono::milliseconds leak_age, const os::System& system)
      : system_(system),
        start_(system.now()),
        never_(leak_age == kNever),
        length_(never_ ? kSecond : std::max(leak_age / 64, std::chrono::milliseconds(10))),
        // One epoch for the rounding of the stamp, and one for its wait for the next tick.
        aged_after_(never_ ? 0
                           : (leak_age + length_ - std::chrono::milliseconds(1)) / length_ + 2) {}

  [[nodiscard]] std::uint32_t epoch() const noexcept {
    return epoch_.load(std::memory_order_relaxed);
  }

  [[nodiscard]] Millis epoch_length() const noexcept { return length_; }
  /// The time since epoch 0 began.
  [[nodiscard]] Millis now() const { return std::chrono::floor<Millis>(system_.now() - start_); }

  /// Call it at least once in each tick_period(). Returns the time that it read.
  Millis tick() {
    const Millis time = now();
    const auto due = static_cast<std::uint32_t>(time / length_);
    std::uint32_t seen = epoch();
    while (seen < due && !epoch_.compare_exchange_weak(seen, due)) {
    }
    return time;
  }
  [[nodiscard]] std::chrono::milliseconds tick_period() const { return std::min(length_, kSecond); }

  /// Read the stamp before calling this, so that it can't lie in the future.
  [[nodiscard]] bool is_aged(heap::Stamp stamp) const noexcept {
    return !never_ && ((epoch() - stamp.epoch) & kMask) >= aged_after_;
  }

  /// A stamp has only the low bits of its epoch. One from just after `now` counts as of `now`.
  static std::uint32_t epoch_of(heap::Stamp stamp, std::uint32_t now) noexcept {
    const std::uint32_t age = (now - stamp.epoch) & kMask;
    return age > std::min(now, kMask - 1024) ? now : now - age;
  }

 private:
  static constexpr std::uint32_t kMask = (1U << heap::Stamp::kEpochBits) - 1;
  static constexpr std::chrono::milliseconds kSecond{1000};

  std::atomic<std::uint32_t> epoch_{0};
  const os::System& system_;
  os::Clock::time_point start_;
  bool never_;
  std::chrono::milliseconds length_;
  std::int64_t aged_after_;
};

}  // namespace pinledger::profile
