#pragma once

#include <array>
#include <span>

#include "heap/page_map.hpp"
#include "heap/range_allocator.hpp"
#include "heap/span.hpp"

namespace pinledger::heap {

/// The small blocks that no thread has cached. They move in batches, under one lock for each
/// class. A span whose blocks have all come back returns to the range allocator. Thread-safe.
class SpanLists {
 public:
  SpanLists(RangeAllocator& ranges, PageMap& map) : ranges_(ranges), map_(map) {}
  ~SpanLists();
  SpanLists(const SpanLists&) = delete;
  SpanLists& operator=(const SpanLists&) = delete;

  /// Fills the start of `out` from one span, so that threads seldom share a cache line of slots.
  /// Returns how many, or 0 if there is no room for a span. Throws std::bad_alloc.
  std::size_t take(std::size_t size_class, std::span<FreeBlock> out, ArenaChoice& choice,
                   Reach reach);
  void put(std::size_t size_class, std::span<const FreeBlock> blocks) noexcept;

  [[nodiscard]] std::size_t free_bytes() const noexcept;

  /// Visits idle Span objects too; their slots are free.
  template <class Visit>
  void for_each_span(Visit visit) const {
    for (const List& list : lists_) {
      for (Span* span = list.newest.load(std::memory_order_acquire); span != nullptr;
           span = span->older) {
        visit(*span);
      }
    }
  }

 private:
  struct alignas(64) List {
    ShortLock lock;
    Span* with_room = nullptr;
    Span* idle = nullptr;
    std::atomic<Span*> newest{nullptr};
    Relaxed<std::size_t> free_blocks;
  };

  /// Does nothing if there is no room for one.
  void add_span(std::size_t size_class, ArenaChoice& choice, Reach reach);
  void map_span(const Extent& extent, PageMap::Entry entry) noexcept;

  RangeAllocator& ranges_;
  PageMap& map_;
  std::array<List, kClassCount> lists_;
};

}  // namespace pinledger::heap
