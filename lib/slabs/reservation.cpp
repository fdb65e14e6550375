#include "slabs/reservation.hpp"

#include <algorithm>

namespace pinledger::slabs {

Reservation::Reservation(std::size_t bytes, std::size_t largest_block) {
  const heap::Request block{.bytes = largest_block > 0 ? largest_block : bytes, .stamp = {}};
  const std::size_t blocks_in_piece =
      block.is_small() ? heap::kSizeClasses[heap::class_of(block.bytes)].blocks : 1;
  piece = block.cut();
  pieces = (bytes - 1) / (block.bytes * blocks_in_piece) + 1;
}

heap::Cut Reservation::next_slab(std::size_t ready) const {
  const std::size_t pieces_in_slab = std::max<std::size_t>(heap::kFullSlab / piece.bytes, 1);
  return {piece.bytes * std::min(pieces - ready, pieces_in_slab), piece.alignment};
}

std::vector<SlabId> Reservation::slabs_to_keep(std::vector<SlabInfo> empty) const {
  // Those of an earlier reservation come first, so that a repeated one keeps no more.
  std::ranges::stable_sort(empty, {}, [](const SlabInfo& slab) {
    return std::pair(!slab.reserved_ahead, slab.bytes());
  });
  std::vector<SlabId> kept;
  std::size_t left = pieces;
  for (const SlabInfo& slab : empty) {
    const std::size_t taken = std::min(left, slab.bytes() / piece.bytes);
    left -= taken;
    if (2 * taken * piece.bytes >= slab.bytes()) kept.push_back(slab.id);
  }
  return kept;
}

}  // namespace pinledger::slabs
