#pragma once

#include <array>
#include <cstddef>

#include "heap/size_classes.hpp"

namespace pinledger::slabs {

using heap::kFullSlab;

/// A pool that has no room for a block.
struct PoolShape {
  std::size_t bytes = 0;
  std::size_t shared_bytes = 0;    ///< in slabs of up to kFullSlab
  std::size_t outgrown_bytes = 0;  ///< in larger ones that are empty, and about to be released
  std::size_t largest_slab = 0;
};

/// Chooses the size of the next slab from the blocks that the last ones were made for.
/// Not thread-safe.
class SlabSizer {
 public:
  /// At least `block_bytes`.
  [[nodiscard]] std::size_t choose(std::size_t block_bytes, const PoolShape& pool) const;

  /// Call it when the slab has been made, with the shape from before.
  void note_growth(std::size_t block_bytes, const PoolShape& pool);

 private:
  [[nodiscard]] std::size_t choose_single(std::size_t block_bytes, const PoolShape& pool) const;
  [[nodiscard]] std::size_t choose_shared(std::size_t block_bytes, const PoolShape& pool) const;

  std::array<std::size_t, 8> recent_blocks_{};  // of up to kFullSlab, newest first
  std::size_t outgrown_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
};

}  // namespace pinledger::slabs
