#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace pinledger::heap {

/// Every block is aligned to this, as CUDA's are.
inline constexpr std::size_t kSmallestBlock = 256;

/// Large blocks, and the ranges that they are cut from, are multiples of this.
inline constexpr std::size_t kRangeUnit = 4096;

/// The page map has an entry for each granule. A span fills whole granules, and a large block is at
/// least as long as one, so no two of them start in the same granule.
inline constexpr unsigned kGranuleBits = 16;
inline constexpr std::size_t kGranule = std::size_t{1} << kGranuleBits;

/// No slab is made larger than this, unless one block is. A pin freezes the GPU for its length.
inline constexpr std::size_t kFullSlab = std::size_t{64} << 20U;

/// Nor smaller than this, unless memory is short: the driver gives such a slab its own mapping, and
/// the kernel's pin counter shows its release.
inline constexpr std::size_t kSmallestSlab = std::size_t{4} << 20U;

inline constexpr std::size_t kLargestSmallBlock = kGranule;
inline constexpr std::size_t kLargestBlock = std::size_t{1} << 43U;
inline constexpr std::size_t kMostBlocksInSpan = kGranule / kSmallestBlock;

struct SizeClass {
  std::uint32_t block_bytes;
  std::uint32_t span_bytes;
  std::uint32_t blocks;
};

inline constexpr std::size_t kClassCount = 28;

/// Steps of 256 bytes up to 2 KiB, then four to each doubling. Every span divides exactly.
inline constexpr std::array<SizeClass, kClassCount> kSizeClasses = [] {
  constexpr std::uint32_t kFewestBlocks = 8;
  std::array<SizeClass, kClassCount> classes{};
  std::uint32_t block = 0;
  for (SizeClass& entry : classes) {
    block += std::max<std::uint32_t>(kSmallestBlock, std::bit_floor(block) / 4);
    std::uint32_t span = kGranule;
    while (span % block != 0 || span / block < kFewestBlocks) span += kGranule;
    entry = {block, span, span / block};
  }
  return classes;
}();

static_assert(kSizeClasses.back().block_bytes == kLargestSmallBlock);
static_assert(std::all_of(kSizeClasses.begin(), kSizeClasses.end(),
                          [](SizeClass entry) { return entry.blocks <= kMostBlocksInSpan; }));

inline constexpr auto kClassByStep = [] {
  std::array<std::uint8_t, kLargestSmallBlock / kSmallestBlock> table{};
  std::uint8_t index = 0;
  for (std::size_t step = 0; step < table.size(); ++step) {
    if (kSizeClasses[index].block_bytes <= step * kSmallestBlock) ++index;
    table[step] = index;
  }
  return table;
}();

/// For 1 to kLargestSmallBlock bytes.
constexpr std::size_t class_of(std::size_t bytes) {
  return kClassByStep[(bytes - 1) / kSmallestBlock];
}

/// The smallest class whose blocks all have that alignment, which is at most kGranule.
constexpr std::size_t class_of(std::size_t bytes, std::size_t alignment) {
  std::size_t index = class_of(bytes);
  while ((kSizeClasses[index].block_bytes & (alignment - 1)) != 0) ++index;
  return index;
}

}  // namespace pinledger::heap
