// Blocks never move, so one small block that stays would keep a whole slab that was made for large
// ones. Sizes therefore fall into bands, and a slab that is in use serves the band of its first
// block. Bands above it may fill its holes, but bands below may not.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "heap/size_classes.hpp"

namespace pinledger::heap {

using Band = std::uint8_t;

/// Spans have band 0. Then come blocks of up to 256 KiB, up to 1 MiB, and so on by factors of four.
/// The last band has all above 1 GiB.
inline constexpr Band kBandCount = 9;
inline constexpr Band kSpanBand = 0;

// What a slab may have in place of a band. Each of these takes blocks of any size.
inline constexpr Band kMixed = kBandCount;         ///< until it is empty: see Arena::may_mix
inline constexpr Band kReserved = kBandCount + 1;  ///< pinned ahead by the program, for good
inline constexpr Band kUnused = kBandCount + 2;    ///< new, until its first block

/// For a large block.
constexpr Band band_of(std::size_t bytes) {
  const auto bits = static_cast<unsigned>(std::bit_width((bytes - 1) | kGranule));
  return static_cast<Band>(std::min((bits - kGranuleBits + 1) / 2, kBandCount - 1U));
}

static_assert(band_of(kGranule) == 1 && band_of(4 * kGranule) == 1);
static_assert(band_of(4 * kGranule + 1) == 2 && band_of(kLargestBlock) == kBandCount - 1);

/// A block may be the first in a slab of up to this many times its size.
inline constexpr std::size_t kSlabOverFirstBlock = 8;

/// Any block may be the first in a slab of this size, which would be a small loss to a pool that
/// has `used_bytes` in blocks.
constexpr std::size_t ordinary_slab(std::size_t used_bytes) {
  return std::clamp(used_bytes / 4, kSmallestSlab, kFullSlab);
}

}  // namespace pinledger::heap
