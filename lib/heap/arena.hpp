#pragma once

#include "base/short_lock.hpp"
#include "heap/extent_store.hpp"
#include "heap/hole_index.hpp"

namespace pinledger::heap {

/// Some slabs, cut into extents. An extent never crosses from one slab to the next, even if they
/// touch. Hold `lock` for all but what says otherwise.
class alignas(128) Arena {
 public:
  explicit Arena(std::uint8_t number) : number_(number) {}

  ShortLock lock;

  /// `whole` covers an empty slab that is in no arena.
  void adopt(Extent& whole) noexcept {
    whole.arena = number_;
    empty_slabs_.insert(whole);
    free_bytes_ += whole.bytes();
  }
  void give_up(Extent& whole) noexcept {
    empty_slabs_.remove(whole);
    free_bytes_ -= whole.bytes();
  }

  /// `cut` must fit in `hole`. Throws std::bad_alloc, with nothing changed.
  Extent& carve(Extent& hole, Cut cut) {
    store_.prepare();
    index_for(hole).remove(hole);
    Extent* taken = &hole;
    if (const std::size_t lead = round_up(hole.begin, cut.alignment) - hole.begin; lead > 0) {
      taken = &split(hole, lead);
      holes_.insert(hole);
    }
    if (taken->bytes() > cut.bytes) holes_.insert(split(*taken, cut.bytes));
    free_bytes_ -= cut.bytes;
    return *taken;
  }

  void free(Extent& extent) noexcept {
    free_bytes_ += extent.bytes();
    Extent* hole = &extent;
    if (extent.after != nullptr && extent.after->is_hole()) {
      holes_.remove(*extent.after);
      absorb_next(extent);
    }
    if (extent.before != nullptr && extent.before->is_hole()) {
      hole = extent.before;
      holes_.remove(*hole);
      absorb_next(*hole);
    }
    hole->seen_empty = false;
    index_for(*hole).insert(*hole);
  }

  /// Those in slabs that are partly used.
  [[nodiscard]] const HoleIndex& holes() const noexcept { return holes_; }
  [[nodiscard]] const HoleIndex& empty_slabs() const noexcept { return empty_slabs_; }
  [[nodiscard]] ExtentStore& store() noexcept { return store_; }

  /// Needs no lock.
  [[nodiscard]] std::size_t free_bytes() const noexcept { return free_bytes_; }

 private:
  HoleIndex& index_for(const Extent& hole) { return hole.is_whole_slab() ? empty_slabs_ : holes_; }

  Extent& split(Extent& extent, std::size_t bytes_kept) noexcept {
    Extent& rest = store_.take();
    rest.arena = number_;
    rest.begin = extent.begin + bytes_kept;
    rest.units = extent.units - units_of(bytes_kept);
    rest.before = &extent;
    rest.after = extent.after;
    if (rest.after != nullptr) rest.after->before = &rest;
    extent.units = units_of(bytes_kept);
    extent.after = &rest;
    return rest;
  }

  void absorb_next(Extent& extent) noexcept {
    Extent& next = *extent.after;
    extent.units += next.units;
    extent.after = next.after;
    if (extent.after != nullptr) extent.after->before = &extent;
    store_.give(next);
  }

  std::uint8_t number_;
  Relaxed<std::size_t> free_bytes_;
  ExtentStore store_;
  HoleIndex holes_;
  HoleIndex empty_slabs_;
};

}  // namespace pinledger::heap
