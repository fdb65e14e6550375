#pragma once

#include <numeric>

#include "base/short_lock.hpp"
#include "heap/extent_store.hpp"
#include "heap/hole_index.hpp"

namespace pinledger::heap {

/// The slabs that one band has in use.
struct BandUse {
  std::size_t slab_bytes = 0;
  std::size_t used_bytes = 0;
};

/// Some slabs, cut into extents. An extent never crosses from one slab to the next, even if they
/// touch. Hold `lock` for all but what says otherwise.
class alignas(128) Arena {
 public:
  /// The most that a busy arena keeps in slabs of mixed sizes.
  static constexpr std::size_t kMostMixedBytes = 2 * kFullSlab;

  explicit Arena(std::uint8_t number) : number_(number) {}

  ShortLock lock;

  /// Its thread allocates so fast that it is worth slabs of its own, for blocks of all sizes.
  Relaxed<bool> busy;
  bool was_slow = false;     ///< at the last review of `busy`
  std::uint64_t carves = 0;  ///< since then

  /// `whole` covers an empty slab that is in no arena.
  void adopt(Extent& whole) noexcept {
    whole.arena = number_;
    index_for(whole).insert(whole);
    free_bytes_ += whole.bytes();
  }
  void give_up(Extent& whole) noexcept {
    index_for(whole).remove(whole);
    free_bytes_ -= whole.bytes();
  }

  /// `cut` must fit in `hole`. Throws std::bad_alloc, with nothing changed.
  Extent& carve(Extent& hole, Cut cut) {
    store_.prepare();
    index_for(hole).remove(hole);
    if (hole.is_whole_slab()) {
      if (hole.band != kReserved) hole.band = may_mix(hole) ? kMixed : cut.band;
      bands_[hole.band].slab_bytes += hole.bytes();
    }
    HoleIndex& holes = holes_[std::min(hole.band, kMixed)];
    Extent* taken = &hole;
    if (const std::size_t lead = round_up(hole.begin, cut.alignment) - hole.begin; lead > 0) {
      taken = &split(hole, lead);
      holes.insert(hole);
    }
    if (taken->bytes() > cut.bytes) holes.insert(split(*taken, cut.bytes));
    bands_[hole.band].used_bytes += cut.bytes;
    free_bytes_ -= cut.bytes;
    ++carves;
    return *taken;
  }

  void free(Extent& extent) noexcept {
    BandUse& band = bands_[extent.band];
    band.used_bytes -= extent.bytes();
    free_bytes_ += extent.bytes();
    HoleIndex& holes = holes_[std::min(extent.band, kMixed)];
    Extent* hole = &extent;
    if (extent.after != nullptr && extent.after->is_hole()) {
      holes.remove(*extent.after);
      absorb_next(extent);
    }
    if (extent.before != nullptr && extent.before->is_hole()) {
      hole = extent.before;
      holes.remove(*hole);
      absorb_next(*hole);
    }
    if (hole->is_whole_slab()) {
      hole->seen_empty = 0;
      band.slab_bytes -= hole->bytes();
    }
    index_for(*hole).insert(*hole);
  }

  /// Hands the slab that starts with `first` to another band, with all that is in it.
  void change_band(Extent& first, Band band) noexcept {
    for (Extent* extent = &first; extent != nullptr; extent = extent->after) {
      const bool is_hole = extent->is_hole();
      if (!is_hole || !extent->is_whole_slab()) {
        const BandUse part{extent->bytes(), is_hole ? 0 : extent->bytes()};
        bands_[extent->band].slab_bytes -= part.slab_bytes;
        bands_[extent->band].used_bytes -= part.used_bytes;
        bands_[band].slab_bytes += part.slab_bytes;
        bands_[band].used_bytes += part.used_bytes;
      }
      if (is_hole) index_for(*extent).remove(*extent);
      extent->band = band;
      if (is_hole) index_for(*extent).insert(*extent);
    }
  }

  /// The best hole in the slabs of its band and those of all sizes, or else in those of the band
  /// below.
  [[nodiscard]] Extent* find_hole(Cut cut, std::size_t looks) const noexcept {
    Extent* best = smaller(holes_[cut.band].find(cut, looks), holes_[kMixed].find(cut, looks));
    return best != nullptr || cut.band == kSpanBand ? best : holes_[cut.band - 1].find(cut, looks);
  }

  /// A guess at find_hole, for a thread that does not hold the lock.
  [[nodiscard]] bool may_have_hole(Cut cut) const noexcept {
    return holes_[cut.band].may_have(cut) || holes_[kMixed].may_have(cut) ||
           (cut.band != kSpanBand && holes_[cut.band - 1].may_have(cut));
  }

  /// The smallest empty slab that fits. One that has served a band before counts only if
  /// `suits(slab)`.
  template <class Suits>
  [[nodiscard]] Extent* find_empty_slab(Cut cut, std::size_t looks, Suits suits) const noexcept {
    Extent* slab = emptied_slabs_.find(cut, looks);
    return smaller(open_slabs_.find(cut, looks), slab != nullptr && suits(*slab) ? slab : nullptr);
  }

  /// Whether an empty slab would take blocks of all sizes here. One of the smallest always may, so
  /// that a program with a few small blocks does not get a slab for each band.
  [[nodiscard]] bool may_mix(const Extent& slab) const noexcept {
    const std::size_t most = busy ? kMostMixedBytes : kSmallestSlab;
    return slab.bytes() <= kFullSlab && bands_[kMixed].slab_bytes + slab.bytes() <= most;
  }

  /// Those in slabs that are partly used, for a band or kMixed, which includes kReserved.
  [[nodiscard]] const HoleIndex& holes(Band band) const noexcept { return holes_[band]; }

  template <class Visit>
  void for_each_empty_slab(Visit visit) const {
    emptied_slabs_.for_each(visit);
    open_slabs_.for_each(visit);
  }

  [[nodiscard]] BandUse use_of(Band band) const noexcept { return bands_[band]; }
  [[nodiscard]] std::size_t used_bytes() const noexcept {
    return std::accumulate(bands_.begin(), bands_.end(), std::size_t{0},
                           [](std::size_t sum, BandUse band) { return sum + band.used_bytes; });
  }
  [[nodiscard]] ExtentStore& store() noexcept { return store_; }

  /// Needs no lock.
  [[nodiscard]] std::size_t free_bytes() const noexcept { return free_bytes_; }

 private:
  HoleIndex& index_for(const Extent& hole) {
    if (!hole.is_whole_slab()) return holes_[std::min(hole.band, kMixed)];
    return hole.band >= kReserved ? open_slabs_ : emptied_slabs_;
  }

  Extent& split(Extent& extent, std::size_t bytes_kept) noexcept {
    Extent& rest = store_.take();
    rest.arena = number_;
    rest.band = extent.band;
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
  std::array<BandUse, kReserved + 1> bands_;
  std::array<HoleIndex, kMixed + 1> holes_;
  HoleIndex emptied_slabs_;
  HoleIndex open_slabs_;  // empty, and reserved or unused
};

}  // namespace pinledger::heap
