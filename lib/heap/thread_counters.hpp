#pragma once

#include <atomic>
#include <cstdint>

#include "base/relaxed.hpp"

namespace pinledger::heap {

/// The live bytes that the threads have reported, and the most that there have been.
class alignas(64) PeakMeter {
 public:
  /// `high` is the furthest that the change rose on its way.
  void add(std::int64_t change, std::int64_t high) noexcept {
    raise_peak(level_.fetch_add(change, std::memory_order_relaxed) + high);
  }
  void raise_peak(std::int64_t level) noexcept {
    std::int64_t peak = peak_.load(std::memory_order_relaxed);
    while (level > peak && !peak_.compare_exchange_weak(peak, level, std::memory_order_relaxed)) {
    }
  }
  void reset_peak() noexcept { peak_ = 0; }

  [[nodiscard]] std::int64_t level() const noexcept { return level_; }
  [[nodiscard]] std::int64_t peak() const noexcept { return peak_; }

 private:
  std::atomic<std::int64_t> level_{0};
  std::atomic<std::int64_t> peak_{0};
};

/// What one thread has done. Blocks cross threads, so only the sum over all threads has a meaning.
struct ThreadCounters {
  static constexpr std::int64_t kReportEvery = std::int64_t{256} << 10U;

  Relaxed<std::int64_t> live;
  Relaxed<std::int64_t> padding;
  Relaxed<std::int64_t> pending;
  Relaxed<std::uint64_t> allocations;
  Relaxed<std::uint64_t> allocated_bytes;
  Relaxed<std::uint64_t> frees;
  Relaxed<std::int64_t> reported;  ///< `live` as the meter knows it
  Relaxed<std::int64_t> high;      ///< the most that `live` has been since

  void count_allocation(std::size_t block_bytes, std::size_t padded, PeakMeter& meter) noexcept {
    const std::int64_t now = live + static_cast<std::int64_t>(block_bytes - padded);
    live = now;
    padding += static_cast<std::int64_t>(padded);
    allocations += 1;
    allocated_bytes += block_bytes - padded;
    if (now > high) [[unlikely]] {
      high = now;
      if (now - reported > kReportEvery) report(meter);
    }
  }

  void count_free(std::size_t block_bytes, std::size_t padded, PeakMeter& meter) noexcept {
    const std::int64_t now = live - static_cast<std::int64_t>(block_bytes - padded);
    live = now;
    padding -= static_cast<std::int64_t>(padded);
    frees += 1;
    if (reported - now > kReportEvery) [[unlikely]]
      report(meter);
  }

  void report(PeakMeter& meter) noexcept {
    const std::int64_t now = live;
    meter.add(now - reported, high - reported);
    reported = now;
    high = now;
  }
};

}  // namespace pinledger::heap
