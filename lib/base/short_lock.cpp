#include "base/short_lock.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace pinledger {
namespace {

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

void Backoff::wait(unsigned rivals) noexcept {
  constexpr unsigned kSpinningRounds = 24;
  constexpr unsigned kYieldingRounds = 8;
  if (round_ < kSpinningRounds) {
    // Passing a lock between cores moves all that it guards, which costs many times the work done
    // under it. So the more threads wait, the longer each leaves it where it is.
    const unsigned for_rivals = 32 * std::min(rivals, 8U) * std::min(rivals, 8U);
    for (unsigned spins = (2U << std::min(round_, 6U)) + for_rivals; spins > 0; --spins) relax();
  } else if (round_ < kSpinningRounds + kYieldingRounds) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    return;
  }
  ++round_;
}

void ShortLock::lock_contended() noexcept {
  Backoff backoff;
  waiters_.fetch_add(1, std::memory_order_relaxed);
  do {
    backoff.wait(waiters_.load(std::memory_order_relaxed) - 1U);
  } while (held_.load(std::memory_order_relaxed) || !try_lock());
  waiters_.fetch_sub(1, std::memory_order_relaxed);
}

}  // namespace pinledger
