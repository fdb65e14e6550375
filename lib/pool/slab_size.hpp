#pragma once

#include <cstddef>

#include <pinledger/units.hpp>

namespace pinledger::detail {

/// No slab is made larger than this, unless one block is. A pin freezes the GPU for its length.
inline constexpr std::size_t kFullSlab = 64_MiB;

/// What the size of the next slab depends on.
struct PoolShape {
  std::size_t peak_bytes = 0;      ///< the most that it has reserved
  std::size_t largest_slab = 0;
  std::size_t shared_bytes = 0;    ///< in slabs of up to kFullSlab
  std::size_t largest_cause = 0;   ///< the largest block that one of those was made for
  std::size_t outgrown_bytes = 0;  ///< in larger slabs that have been released as too small
};

/// The size of slab to pin for a block that found no room. It is at least `block_bytes`.
std::size_t next_slab_bytes(std::size_t block_bytes, const PoolShape& pool);

}  // namespace pinledger::detail
