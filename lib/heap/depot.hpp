#pragma once

#include <array>
#include <span>
#include <vector>

#include "heap/span_lists.hpp"

namespace pinledger::heap {

/// Free small blocks on their way from a thread whose cache is full to one whose cache is empty.
/// They move as arrays, with no visit to their spans, and each thread puts them on a shelf of its
/// own, so threads seldom meet at a lock. Thread-safe.
class Depot {
 public:
  /// Where one thread looks.
  struct Shelves {
    std::size_t own = 0;
    std::size_t last_supplier = 0;
  };

  /// For a new thread.
  [[nodiscard]] Shelves assign_shelves() noexcept;

  /// False, with nothing stored, if the shelf is full or there is no other thread to pass them to.
  [[nodiscard]] bool put(std::size_t size_class, std::span<const FreeBlock> blocks,
                         Shelves shelves) noexcept;

  /// Fills the start of `out`, and returns how many.
  [[nodiscard]] std::size_t take(std::size_t size_class, std::span<FreeBlock> out,
                                 Shelves& shelves) noexcept;

  void drain(SpanLists& lists) noexcept;

  [[nodiscard]] std::size_t free_bytes() const noexcept;

 private:
  static constexpr std::size_t kShelves = 32;

  struct alignas(128) Shelf {
    ShortLock lock;
    Relaxed<std::uint32_t> stocked_classes;  // a bit for each
    Relaxed<std::size_t> bytes;
    std::array<std::vector<FreeBlock>, kClassCount> blocks;

    std::size_t take(std::size_t size_class, std::span<FreeBlock> out) noexcept;
  };

  std::array<Shelf, kShelves> shelves_;
  std::atomic<std::size_t> threads_{0};
};

}  // namespace pinledger::heap
