#pragma once

#include <atomic>
#include <span>

namespace pinledger {

/// A lock that costs its owning thread two plain stores and a load. Another thread can seize it,
/// and pays for both sides with membarrier(), which makes every running thread order its memory
/// accesses. Where that call is missing, the owner pays for a fence.
class BiasedLock {
 public:
  BiasedLock();

  /// For the owner. False while the lock is seized.
  [[nodiscard]] bool try_lock() noexcept {
    if (needs_fence_) [[unlikely]] {
      busy_.exchange(true, std::memory_order_seq_cst);
    } else {
      busy_.store(true, std::memory_order_relaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    // Either the seizer sees busy_, or this sees seized_.
    if (!seized_.load(std::memory_order_seq_cst)) [[likely]]
      return true;
    unlock();
    return false;
  }
  void lock() noexcept {
    while (!try_lock()) wait_while_seized();
  }
  void unlock() noexcept { busy_.store(false, std::memory_order_release); }

  /// For one other thread at a time. Waits until the owners are out. False, with nothing seized,
  /// if a sandbox has since forbidden membarrier().
  [[nodiscard]] static bool seize(std::span<BiasedLock* const> locks) noexcept;
  void give_back() noexcept { seized_.store(false, std::memory_order_release); }

 private:
  void wait_while_seized() const noexcept;

  std::atomic<bool> busy_{false};
  std::atomic<bool> seized_{false};
  bool needs_fence_;
};

}  // namespace pinledger
