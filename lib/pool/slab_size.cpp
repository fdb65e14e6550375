#include "pool/slab_size.hpp"

#include <algorithm>
#include <bit>

#include "os/range.hpp"

namespace pinledger::detail {
namespace {

// The driver gives each slab its own mapping, and the kernel's pin counter shows its release.
constexpr std::size_t kSmallestSlab = 4_MiB;

/// Rounds up to one of four sizes in each doubling, so that slightly larger blocks fit later.
std::size_t with_leeway(std::size_t bytes) {
  return os::round_up(bytes, std::max<std::size_t>(std::bit_floor(bytes) / 4, 1));
}

}  // namespace

std::size_t next_slab_bytes(std::size_t block_bytes, const PoolShape& pool) {
  if (block_bytes > kFullSlab) {
    // An exact size wastes nothing on blocks that stay. If they come and go in ever new sizes, it
    // would mean pinning for ever.
    if (pool.outgrown_bytes <= pool.peak_bytes) return block_bytes;
    const bool is_near_largest = block_bytes > pool.largest_slab / 2;
    return with_leeway(is_near_largest ? std::max(block_bytes, pool.largest_slab) : block_bytes);
  }
  // A quarter at a time, so that a small pool pins little, and a large one seldom.
  const std::size_t step =
      std::clamp(os::round_down(pool.shared_bytes / 4, 2_MiB), kSmallestSlab, kFullSlab);

  // A whole number of the largest blocks, since what is left over would be no use to them.
  const bool one_size = pool.largest_cause == 0 || pool.largest_cause == block_bytes;
  const std::size_t largest =
      one_size ? block_bytes : with_leeway(std::max(block_bytes, pool.largest_cause));
  const std::size_t left_over = step % largest;
  if (left_over <= step / (one_size ? 32 : 8)) return step;
  return std::max({step - left_over, largest, kSmallestSlab});
}

}  // namespace pinledger::detail
