#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "base/biased_lock.hpp"
#include "heap/depot.hpp"
#include "heap/large_cache.hpp"
#include "heap/thread_counters.hpp"

namespace pinledger::heap {

/// One thread's free blocks. The small ones are in a stack for each class. Stacks start empty and
/// grow as they are used, within kMostBytes. Hold `lock` for pop, push, drain and `large`.
class alignas(128) ThreadCache {
 public:
  static constexpr std::size_t kMostBytes = std::size_t{4} << 20U;

  BiasedLock lock;
  ThreadCounters counters;
  LargeCache large;
  ArenaChoice choice;                      ///< for its own thread alone
  std::uint64_t calls_at_last_survey = 0;  ///< for the thread that drains

  [[nodiscard]] bool try_lock_and_pop(std::size_t size_class, FreeBlock& out) noexcept {
    const std::unique_lock held(lock, std::try_to_lock);
    return held && try_pop(size_class, out);
  }
  [[nodiscard]] bool try_lock_and_push(std::size_t size_class, FreeBlock block) noexcept {
    const std::unique_lock held(lock, std::try_to_lock);
    return held && try_push(size_class, block);
  }

  /// Refills from `depot` or `lists` if it must. False if they have no room for a span.
  [[nodiscard]] bool pop(std::size_t size_class, FreeBlock& out, Depot& depot, SpanLists& lists,
                         Reach reach);

  /// Passes the older half on to `depot` or `lists` if it must.
  void push(std::size_t size_class, FreeBlock block, Depot& depot, SpanLists& lists) noexcept;

  /// The small blocks only.
  void drain(SpanLists& lists) noexcept;

  /// Small and large.
  [[nodiscard]] std::size_t cached_bytes() const noexcept;

 private:
  struct Bin {
    std::unique_ptr<FreeBlock[]> blocks;  // NOLINT(modernize-avoid-c-arrays)
    Relaxed<std::uint32_t> count;
    std::uint32_t capacity = 0;
  };

  [[nodiscard]] bool try_pop(std::size_t size_class, FreeBlock& out) noexcept {
    Bin& bin = bins_[size_class];
    const std::uint32_t count = bin.count;
    if (count == 0) [[unlikely]]
      return false;
    out = bin.blocks[count - 1];
    bin.count = count - 1;
    return true;
  }

  [[nodiscard]] bool try_push(std::size_t size_class, FreeBlock block) noexcept {
    Bin& bin = bins_[size_class];
    const std::uint32_t count = bin.count;
    if (count == bin.capacity) [[unlikely]]
      return false;
    bin.blocks[count] = block;
    bin.count = count + 1;
    return true;
  }

  void widen(std::size_t size_class) noexcept;
  Depot::Shelves& shelves_in(Depot& depot) noexcept;

  std::array<Bin, kClassCount> bins_;
  std::size_t capacity_bytes_ = 0;
  std::optional<Depot::Shelves> shelves_;
};

}  // namespace pinledger::heap
