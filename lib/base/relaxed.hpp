#pragma once

#include <atomic>

namespace pinledger {

/// A value that one thread at a time writes, at the cost of a plain variable, and any may read.
template <class T>
class Relaxed {
 public:
  operator T() const noexcept { return value_.load(std::memory_order_relaxed); }  // NOLINT
  Relaxed& operator=(T value) noexcept {
    value_.store(value, std::memory_order_relaxed);
    return *this;
  }
  void operator+=(T amount) noexcept { *this = *this + amount; }
  void operator-=(T amount) noexcept { *this = *this - amount; }

 private:
  std::atomic<T> value_{};
};

}  // namespace pinledger
