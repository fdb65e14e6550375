#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "heap/range_allocator.hpp"

namespace pinledger::slabs {

using heap::kFullSlab;

/// What a pool does for a block that has no room. An empty slab is called outgrown if it is too
/// small for the block but more than half its size, and oversize if it is too large for its band.
struct GrowthPlan {
  /// If not 0, the pool does not grow: it lets the band use empty slabs of up to this size.
  std::size_t widen_band_to = 0;
  std::size_t slab_bytes = 0;  ///< at least the block's
  std::vector<Range> release;  ///< the empty slabs that go first

  // What the plan was made from, for SlabSizer::note_growth.
  heap::Cut block;
  std::size_t pool_bytes = 0;
  std::size_t used_bytes = 0;  ///< with the block
  std::size_t band_bytes = 0;
  std::size_t too_small_bytes = 0;
  std::size_t outgrown_bytes = 0;
  std::size_t released_oversize = 0;
  std::size_t growth_beside_oversize = 0;
  bool is_near_miss = false;  ///< an empty slab lacks no more than a sixteenth of the block
  bool passes_over_oversize = false;
};

/// Chooses the size of the next slab, and the empty slabs to release for it, from how the pool has
/// grown so far. It trades reserved memory against pinning: slabs fit tightly at first, and get
/// more room as the pool finds itself pinning again and again. Not thread-safe.
class SlabSizer {
 public:
  /// `census` lists only the empty slabs that may be released.
  [[nodiscard]] GrowthPlan plan(heap::Cut block, heap::Census census, std::size_t max_spare) const;

  /// Call it when the slab has been made, with how much of the plan's `release` really went.
  void note_growth(const GrowthPlan& plan, std::size_t released_bytes);

 private:
  struct BandHistory {
    std::array<std::size_t, 8> recent_blocks{};  // that slabs were made for, newest first
    std::size_t peak_bytes = 0;
  };

  [[nodiscard]] double pins_over_peak(const GrowthPlan& plan) const;
  [[nodiscard]] std::size_t choose_size(const GrowthPlan& plan) const;
  [[nodiscard]] std::size_t with_room_to_grow(const GrowthPlan& plan) const;
  [[nodiscard]] bool strands_slabs(const GrowthPlan& plan) const;
  void release_oversize(GrowthPlan& plan, std::span<const heap::EmptySlab> oversize,
                        std::size_t spare_room) const;
  [[nodiscard]] bool pins_again(const GrowthPlan& plan) const;
  [[nodiscard]] bool bands_cost_too_much(const GrowthPlan& plan) const;

  std::array<BandHistory, heap::kBandCount> bands_;
  std::size_t peak_bytes_ = 0;
  std::size_t peak_used_bytes_ = 0;

  // Sums over all growths.
  std::size_t pinned_bytes_ = 0;
  std::size_t outgrown_bytes_ = 0;
  std::size_t released_oversize_ = 0;
  std::size_t pinned_again_ = 0;  // by bands that passed over an oversize slab

  // As the last growth left them.
  std::size_t growth_beside_oversize_ = 0;
  std::size_t stranded_bytes_ = 0;  // in empty slabs that were too small, and yet stayed
  bool release_failed_ = false;
};

}  // namespace pinledger::slabs
