#pragma once

#include <cstdint>

#include "base/range.hpp"
#include "base/relaxed.hpp"
#include "heap/bands.hpp"
#include "heap/slot.hpp"

namespace pinledger::heap {

/// What an extent is wanted for. The size is a multiple of kRangeUnit, and the alignment is a power
/// of two, no less than it.
struct Cut {
  std::size_t bytes = 0;
  std::size_t alignment = kRangeUnit;
  Band band = band_of(bytes);
};

constexpr Cut span_cut(std::size_t size_class) {
  return {kSizeClasses[size_class].span_bytes, kGranule, kSpanBand};
}

constexpr std::uint32_t units_of(std::size_t bytes) {
  return static_cast<std::uint32_t>(bytes / kRangeUnit);
}

/// A run of one slab: a large block, a span, or a hole. A slab's extents tile it.
struct alignas(64) Extent {
  Slot slot;  ///< used by a large block
  Relaxed<Address> begin;
  Relaxed<std::uint32_t> units;
  std::uint8_t arena = 0;       ///< its slab's, which changes only while that is empty
  Band band = kUnused;          ///< its slab's
  std::uint8_t seen_empty = 0;  ///< of an empty slab: the kinds of survey since it was last used

  Extent* before = nullptr;  ///< neighbours in the slab
  Extent* after = nullptr;

  Extent** link = nullptr;  ///< what points to this hole in its bin; null unless it is a hole
  Extent* next = nullptr;   ///< in a bin, a thread's cache or the store

  [[nodiscard]] std::size_t bytes() const { return units * kRangeUnit; }
  [[nodiscard]] Range range() const { return {begin, bytes()}; }
  [[nodiscard]] bool is_hole() const { return link != nullptr; }
  [[nodiscard]] bool is_whole_slab() const { return before == nullptr && after == nullptr; }

  [[nodiscard]] bool fits(Cut cut) const {
    return round_up(begin, cut.alignment) + cut.bytes <= begin + bytes();
  }
};

static_assert(sizeof(Extent) == 64);

}  // namespace pinledger::heap
