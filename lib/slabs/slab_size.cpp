#include "slabs/slab_size.hpp"

#include <algorithm>
#include <bit>

#include <pinledger/units.hpp>

#include "base/range.hpp"

namespace pinledger::slabs {
namespace {

// The driver gives each slab its own mapping, and the kernel's pin counter shows its release.
constexpr std::size_t kSmallestSlab = 4_MiB;

/// Rounds up to one of four sizes in each doubling, so that slightly larger blocks fit later.
std::size_t with_leeway(std::size_t bytes) {
  return round_up(bytes, std::max<std::size_t>(std::bit_floor(bytes) / 4, 1));
}

}  // namespace

std::size_t SlabSizer::choose(std::size_t block_bytes, const PoolShape& pool) const {
  return block_bytes > kFullSlab ? choose_single(block_bytes, pool)
                                 : choose_shared(block_bytes, pool);
}

// An exact size wastes nothing on blocks that stay. If they come and go in ever new sizes, it would
// mean pinning for ever.
std::size_t SlabSizer::choose_single(std::size_t block_bytes, const PoolShape& pool) const {
  const bool keeps_outgrowing =
      pool.outgrown_bytes > 0 && outgrown_bytes_ > std::max(peak_bytes_, pool.bytes) / 2;
  if (!keeps_outgrowing) return block_bytes;
  const bool is_near_largest = block_bytes > pool.largest_slab / 2;
  return with_leeway(is_near_largest ? std::max(block_bytes, pool.largest_slab) : block_bytes);
}

std::size_t SlabSizer::choose_shared(std::size_t block_bytes, const PoolShape& pool) const {
  // A quarter at a time, so that a small pool pins little, and a large one seldom.
  const std::size_t step =
      std::clamp(round_down(pool.shared_bytes / 4, 2_MiB), kSmallestSlab, kFullSlab);
  if (block_bytes <= step / 32) return step;

  // A whole number of the largest blocks, since what is left over would be no use to them.
  const bool one_size = pool.bytes == 0 || recent_blocks_.front() == block_bytes;
  const std::size_t largest =
      one_size ? block_bytes : with_leeway(std::max(block_bytes, std::ranges::max(recent_blocks_)));
  const std::size_t left_over = step % largest;
  if (left_over <= step / (one_size ? 32 : 8)) return step;
  return std::max({step - left_over, largest, kSmallestSlab});
}

void SlabSizer::note_growth(std::size_t block_bytes, const PoolShape& pool) {
  if (pool.bytes == 0) *this = {};
  outgrown_bytes_ += pool.outgrown_bytes;
  peak_bytes_ = std::max(peak_bytes_, pool.bytes);
  if (block_bytes > kFullSlab) return;
  std::shift_right(recent_blocks_.begin(), recent_blocks_.end(), 1);
  recent_blocks_.front() = block_bytes;
}

}  // namespace pinledger::slabs
