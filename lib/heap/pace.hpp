#pragma once

#include <chrono>

namespace pinledger::heap {

/// Tells whether one thread does something at least once in each `Microseconds`, judged over runs
/// of `Run` times so that the clock is seldom read.
template <unsigned Run, unsigned Microseconds>
class Pace {
 public:
  /// True at the end of each run that was that fast.
  [[nodiscard]] bool count() noexcept {
    if (count_++ == 0) start_ = Clock::now();
    if (count_ < Run) return false;
    count_ = 0;
    return Clock::now() - start_ < Run * std::chrono::microseconds(Microseconds);
  }

 private:
  using Clock = std::chrono::steady_clock;

  unsigned count_ = 0;
  Clock::time_point start_;
};

}  // namespace pinledger::heap
