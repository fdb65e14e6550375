#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/relaxed.hpp"
#include "heap/pace.hpp"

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
///
/// The meter is shared, so a thread reports to it only when its live bytes have moved by more than
/// its leeway. The peak is therefore exact for one thread, and each further one can put it off by
/// its leeway. That widens only for a thread that reports so often that it would be slowed.
struct ThreadCounters {
  static constexpr std::int64_t kLeastLeeway = std::int64_t{256} << 10U;
  static constexpr std::int64_t kMostLeeway = std::int64_t{64} << 20U;

  ThreadCounters() { leeway = kLeastLeeway; }

  Relaxed<std::int64_t> live;
  Relaxed<std::int64_t> padding;
  Relaxed<std::int64_t> pending;
  Relaxed<std::uint64_t> allocations;
  Relaxed<std::uint64_t> allocated_bytes;
  Relaxed<std::uint64_t> frees;
  Relaxed<std::int64_t> reported;     ///< `live` as the meter knows it
  std::atomic<std::int64_t> high{0};  ///< the most that `live` has been since
  Relaxed<std::int64_t> leeway;

  // These two are for its own thread, and are true when a report is due.

  [[nodiscard]] bool count_allocation(std::size_t block_bytes, std::size_t padded) noexcept {
    const std::int64_t now = live + static_cast<std::int64_t>(block_bytes - padded);
    live = now;
    padding += static_cast<std::int64_t>(padded);
    allocations += 1;
    allocated_bytes += block_bytes - padded;
    if (now <= high.load(std::memory_order_relaxed)) [[likely]]
      return false;
    high.store(now, std::memory_order_relaxed);
    return now - reported > leeway;
  }

  [[nodiscard]] bool count_free(std::size_t block_bytes, std::size_t padded) noexcept {
    const std::int64_t now = live - static_cast<std::int64_t>(block_bytes - padded);
    live = now;
    padding -= static_cast<std::int64_t>(padded);
    frees += 1;
    return reported - now > leeway;
  }

  // These two need the lock of the thread's cache.

  void report(PeakMeter& meter) noexcept {
    const std::int64_t now = live;
    // An exchange, since the thread may be raising it while another narrows its leeway.
    meter.add(now - reported, high.exchange(now, std::memory_order_relaxed) - reported);
    if (reports_.count()) leeway = std::min(16 * leeway, kMostLeeway);
    reported = now;
  }

  void narrow(PeakMeter& meter) noexcept {
    if (leeway == kLeastLeeway) return;
    report(meter);
    leeway = kLeastLeeway;
  }

 private:
  Pace<1024, 20> reports_;
};

}  // namespace pinledger::heap
