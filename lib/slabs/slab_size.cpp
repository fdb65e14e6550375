#include "slabs/slab_size.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include <pinledger/units.hpp>

#include "base/range.hpp"

namespace pinledger::slabs {
namespace {

using heap::kSmallestSlab;

// Limits on all that the pool has pinned, over the most that it has had in use. Past the first it
// prefers wasting memory to pinning. Past the second it releases nothing in order to grow.
constexpr double kManyPins = 6.5;
constexpr double kTooManyPins = 9;

/// Empty slabs of this much are not worth a change of course.
constexpr std::size_t kSmallLoss = 32_MiB;

/// Rounds up to one of four sizes in each doubling, so that slightly larger blocks fit later.
std::size_t to_quarter_step(std::size_t bytes) {
  return round_up(bytes, std::max<std::size_t>(std::bit_floor(bytes) / 4, 1));
}

/// Takes the slab out of `room`, if it fits there.
bool keep_within(std::size_t& room, const heap::EmptySlab& slab) {
  if (slab.range.bytes > room) return false;
  room -= slab.range.bytes;
  return true;
}

}  // namespace

GrowthPlan SlabSizer::plan(heap::Cut block, heap::Census census, std::size_t max_spare) const {
  GrowthPlan plan;
  plan.block = block;
  plan.pool_bytes = census.slab_bytes;
  plan.used_bytes = census.used_bytes + block.bytes;
  plan.band_bytes = census.bands[block.band].slab_bytes;

  // Keep the largest that `max_spare` allows, since they can serve the most.
  std::vector<heap::EmptySlab>& spare = census.empty_slabs;
  std::ranges::stable_sort(spare, std::greater(), [](auto slab) { return slab.range.bytes; });
  const auto too_small = std::ranges::find_if(spare, [&](const heap::EmptySlab& slab) {
    return round_up(slab.range.begin, block.alignment) + block.bytes > slab.range.end();
  });
  plan.is_near_miss = too_small != spare.end() && too_small->range.bytes >= block.bytes / 16 * 15;
  std::size_t spare_room = max_spare;
  for (const heap::EmptySlab& slab : std::span(too_small, spare.end())) {
    plan.too_small_bytes += slab.range.bytes;
    if (2 * slab.range.bytes > block.bytes) plan.outgrown_bytes += slab.range.bytes;
    // One that has lain unused since the last growth goes too, if the pool must unpin anyway.
    const bool goes_along = slab.idle && !plan.release.empty();
    if (goes_along || !keep_within(spare_room, slab)) plan.release.push_back(slab.range);
  }
  plan.slab_bytes = choose_size(plan);
  if (pins_over_peak(plan) > kTooManyPins) {
    plan.release.clear();
  } else if (strands_slabs(plan)) {
    // Every outgrown slab stays, so they had better be few: doubling keeps their sum below the
    // last. A band with many blocks gets slabs for several, whose holes can join.
    const std::size_t share = std::clamp(plan.band_bytes / 8, block.bytes, 4 * block.bytes);
    plan.slab_bytes = std::max(plan.slab_bytes, std::bit_ceil(share));
  }
  if (too_small == spare.begin()) return plan;

  plan.passes_over_oversize = true;
  const std::span<const heap::EmptySlab> oversize(spare.begin(), too_small);
  std::size_t oversize_bytes = 0;
  for (const heap::EmptySlab& slab : oversize) oversize_bytes += slab.range.bytes;
  // Where a large `max_spare` forbids their release, the band gets them when they would have gone.
  const bool must_stay = oversize_bytes > kSmallLoss && oversize_bytes <= spare_room;
  GrowthPlan releasing = plan;
  release_oversize(releasing, oversize, must_stay ? 0 : spare_room);
  const bool is_forbidden = must_stay && releasing.released_oversize > 0;
  if (!is_forbidden && !bands_cost_too_much(releasing)) return releasing;

  // The oversize slabs stay. A band that would leave one almost empty still gets slabs of its own.
  const std::size_t smallest_oversize = oversize.back().range.bytes;
  const std::size_t band_peak =
      std::max(bands_[block.band].peak_bytes, plan.band_bytes + plan.slab_bytes);
  if (band_peak >= smallest_oversize / 16) plan.widen_band_to = smallest_oversize;
  plan.growth_beside_oversize = growth_beside_oversize_;
  return plan;
}

double SlabSizer::pins_over_peak(const GrowthPlan& plan) const {
  return static_cast<double>(pinned_bytes_) /
         static_cast<double>(std::max(peak_used_bytes_, plan.used_bytes));
}

// A pool can't release while the GPU stays busy, or with a large `max_spare`. If no more slabs have
// become too small since the last growth, the blocks are staying, and need no room to grow.
bool SlabSizer::strands_slabs(const GrowthPlan& plan) const {
  return stranded_bytes_ > kSmallLoss && plan.too_small_bytes > stranded_bytes_ &&
         plan.outgrown_bytes > 0;
}

// An exact size wastes nothing on blocks that stay. But if they come and go in ever new sizes, it
// would mean pinning for ever, so the more the pool has outgrown, the more room it adds.
std::size_t SlabSizer::with_room_to_grow(const GrowthPlan& plan) const {
  const std::size_t peak = std::max(peak_bytes_, plan.pool_bytes);
  const double excess_pins = pins_over_peak(plan) - kManyPins;
  const bool keeps_outgrowing =
      outgrown_bytes_ > (plan.is_near_miss ? peak / 2 : 2 * peak) || excess_pins > 0;
  if (plan.outgrown_bytes == 0 || !keeps_outgrowing) return plan.block.bytes;
  const double times_outgrown = static_cast<double>(outgrown_bytes_) / static_cast<double>(peak);
  // Adding a share g to a block that keeps growing pins about 1 / g times its last size in all. So
  // this settles at a sixth, and at six times.
  const double share = std::clamp(std::max(times_outgrown / 36, excess_pins / 4), 1.0 / 16, 1.0);
  return plan.block.bytes + static_cast<std::size_t>(share * static_cast<double>(plan.block.bytes));
}

std::size_t SlabSizer::choose_size(const GrowthPlan& plan) const {
  const std::size_t block = plan.block.bytes;
  const std::size_t roomy = with_room_to_grow(plan);
  const auto& recent = bands_[plan.block.band].recent_blocks;
  if (block > kFullSlab) {
    // If room to grow has not ended it, the sizes go up and down, and the larger ones will be back.
    const bool still_outgrows =
        roomy > block && (outgrown_bytes_ > 3 * peak_bytes_ || pins_over_peak(plan) > kManyPins);
    return still_outgrows ? std::max(roomy, std::min(2 * block, std::ranges::max(recent))) : roomy;
  }

  // An eighth at a time, so that a band with few blocks pins little, and one with many seldom.
  const std::size_t step =
      std::clamp(round_down(plan.band_bytes / 8, 2_MiB), kSmallestSlab, kFullSlab);
  if (block <= step / 32) return step;

  // Growing blocks would leave ever more of a shared slab unused, and never leave it all at once.
  const auto last_few = std::span(recent).first<4>();
  const bool blocks_grow = block > last_few.front() && last_few.back() > 0 &&
                           std::ranges::is_sorted(last_few, std::greater());
  if (blocks_grow && block >= kSmallestSlab) return roomy;

  // A whole number of the largest blocks, since what is left over would be no use to them.
  const bool one_size = plan.pool_bytes == 0 || recent.front() == 0 || recent.front() == block;
  std::size_t largest = one_size ? block : std::max(block, std::ranges::max(recent));
  if (roomy > block) {
    largest = std::max(largest, roomy);
  } else if (!one_size) {
    largest = to_quarter_step(largest);
  }
  const std::size_t left_over = step % largest;
  if (left_over <= step / (one_size ? 32 : 8)) return step;
  return std::max({step - left_over, largest, kSmallestSlab});
}

// An empty slab that is too large for this block may be wanted again in a moment, as a staging
// buffer is. It goes once the pool has grown by an eighth of it, and it was not used meanwhile.
void SlabSizer::release_oversize(GrowthPlan& plan, std::span<const heap::EmptySlab> oversize,
                                 std::size_t spare_room) const {
  std::size_t growth = plan.slab_bytes;
  if (std::ranges::any_of(oversize, &heap::EmptySlab::idle)) growth += growth_beside_oversize_;
  for (const Range slab : plan.release) growth = minus_or_zero(growth, slab.bytes);
  for (const heap::EmptySlab& slab : oversize | std::views::reverse) {
    if (!slab.idle || keep_within(spare_room, slab) || growth <= slab.range.bytes / 8) continue;
    plan.release.push_back(slab.range);
    plan.released_oversize += slab.range.bytes;
    growth = minus_or_zero(growth, slab.range.bytes);
  }
  plan.growth_beside_oversize = growth;
}

bool SlabSizer::pins_again(const GrowthPlan& plan) const {
  return plan.passes_over_oversize &&
         plan.band_bytes + plan.slab_bytes <= bands_[plan.block.band].peak_bytes;
}

// Bands that take turns would release each other's slabs for ever. A band that pins what it has had
// before gives way first, since its blocks have been seen to go. And a slab that can't be released
// may as well be used.
bool SlabSizer::bands_cost_too_much(const GrowthPlan& plan) const {
  if (pins_again(plan) && pinned_again_ > peak_bytes_ / 2) return true;
  if (plan.released_oversize == 0) return false;
  return release_failed_ || released_oversize_ > peak_bytes_ / 2 ||
         pins_over_peak(plan) > kManyPins;
}

void SlabSizer::note_growth(const GrowthPlan& plan, std::size_t released_bytes) {
  if (plan.pool_bytes == 0) *this = {};
  peak_bytes_ = std::max(peak_bytes_, plan.pool_bytes);
  peak_used_bytes_ = std::max(peak_used_bytes_, plan.used_bytes);
  pinned_bytes_ += plan.slab_bytes;
  if (released_bytes > 0) outgrown_bytes_ += plan.outgrown_bytes;
  if (!plan.release.empty()) release_failed_ = released_bytes == 0;
  if (plan.too_small_bytes > 0)
    stranded_bytes_ = minus_or_zero(plan.too_small_bytes, released_bytes);
  released_oversize_ += plan.released_oversize;
  growth_beside_oversize_ = plan.growth_beside_oversize;
  if (pins_again(plan)) pinned_again_ += plan.slab_bytes + plan.released_oversize;

  BandHistory& band = bands_[plan.block.band];
  band.peak_bytes = std::max(band.peak_bytes, plan.band_bytes + plan.slab_bytes);
  std::shift_right(band.recent_blocks.begin(), band.recent_blocks.end(), 1);
  band.recent_blocks.front() = plan.block.bytes;
}

}  // namespace pinledger::slabs
