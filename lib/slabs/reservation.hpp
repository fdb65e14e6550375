#pragma once

#include <span>
#include <vector>

#include "heap/heap.hpp"
#include "slabs/slab_state.hpp"

namespace pinledger::slabs {

/// What reserve() must find room for: a number of pieces, each a large block or a span of small
/// ones.
struct Reservation {
  /// For blocks of `largest_block` that add up to `bytes`, or with 0 for one block of `bytes`.
  /// `bytes` is above zero.
  Reservation(std::size_t bytes, std::size_t largest_block);

  [[nodiscard]] std::size_t bytes() const { return piece.bytes * pieces; }

  /// The room to pin next, when the heap has room for `ready` pieces and needs more.
  [[nodiscard]] heap::Cut next_slab(std::size_t ready) const;

  /// Those of the empty slabs that it counts on, and fills at least by half.
  [[nodiscard]] std::vector<SlabId> slabs_to_keep(std::vector<SlabInfo> empty) const;

  heap::Cut piece;
  std::size_t pieces = 0;
};

}  // namespace pinledger::slabs
