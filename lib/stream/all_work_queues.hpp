#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <vector>

#include "base/per_thread.hpp"
#include "stream/claim.hpp"

namespace pinledger::stream {

/// Blocks that must wait for all the work that was queued before their free. Each thread has a
/// queue of its own, so these frees share no lock. Thread-safe.
class AllWorkQueues {
  struct Entry {
    Claim claim;
    driver::ContextRef context;  ///< the one that was current at the free, if any
  };
  struct alignas(128) Queue {
    ShortLock lock;
    std::deque<Entry> entries;
    std::uint64_t released = 0;
    std::size_t counted_bytes = 0;    ///< in bytes_
    std::size_t uncounted_bytes = 0;  ///< never more than the counted ones
  };

 public:
  // Both throw std::bad_alloc, with nothing changed.

  /// Makes a block with no other claim pending. False, with nothing changed, if it was not live.
  [[nodiscard]] bool add_live_block(heap::Heap& heap, const heap::Block& block,
                                    driver::ContextRef context);
  void add_claim(const Claim& claim, driver::ContextRef context);

  /// Of the blocks that no Round has. It may leave out up to 256 KiB for each thread, but never
  /// more than half.
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  /// The blocks that were in the queues when it was made. What it does not release stays there.
  class Round {
   public:
    /// Throws std::bad_alloc.
    explicit Round(AllWorkQueues& queues);
    ~Round();
    Round(const Round&) = delete;
    Round& operator=(const Round&) = delete;

    /// `wait` waits for all work on every GPU and in that context, and is false if it could not.
    /// Returns how many claims were released.
    std::uint64_t release_after(const std::function<bool(driver::ContextRef)>& wait);

   private:
    struct Part {
      Queue* queue = nullptr;
      std::uint64_t end = 0;  ///< what `released` will be when the part is done
      std::size_t bytes = 0;
    };
    AllWorkQueues& queues_;
    std::vector<Part> parts_;
  };

 private:
  /// With the queue's lock held.
  void count(Queue& queue, std::size_t bytes) noexcept;

  PerThread<Queue> queues_;
  alignas(64) std::atomic<std::size_t> bytes_{0};
};

}  // namespace pinledger::stream
