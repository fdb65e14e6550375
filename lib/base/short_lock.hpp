#pragma once

#include <atomic>
#include <cstdint>

namespace pinledger {

/// Spins for ever longer, then sleeps, so that a holder of lower priority can run.
class Backoff {
 public:
  /// `rivals` are the other threads that wait for the same thing.
  void wait(unsigned rivals = 0) noexcept;

 private:
  unsigned round_ = 0;
};

/// For sections of some tens of nanoseconds. It has one atomic exchange where std::mutex has two,
/// and under contention stays out of the kernel.
class ShortLock {
 public:
  [[nodiscard]] bool try_lock() noexcept {
    return !held_.exchange(true, std::memory_order_acquire);
  }
  void lock() noexcept {
    if (!try_lock()) [[unlikely]]
      lock_contended();
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  void lock_contended() noexcept;

  std::atomic<bool> held_{false};
  std::atomic<std::uint16_t> waiters_{0};
};

}  // namespace pinledger
