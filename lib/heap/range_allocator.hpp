#pragma once

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "heap/arena.hpp"
#include "heap/pace.hpp"

namespace pinledger::heap {

/// Where a request may be placed.
enum class Reach {
  band,      ///< only where its band allows, since the pool can grow instead
  anywhere,  ///< in any hole that fits
};

/// Where one thread looks first.
struct ArenaChoice {
  std::uint8_t home = 0;
  std::uint8_t lender = 0;       ///< the last other arena that had room
  std::uint16_t contention = 0;  ///< rises with each wait for a shared arena, and wears off
  std::size_t largest_loan = 0;  ///< of late, from other arenas
  std::size_t wanted_slab = 0;   ///< the size of a slab that would end its borrowing, or 0
  Pace<32, 40> loans{};          // NOLINT(readability-redundant-member-init)
};

struct EmptySlab {
  Range range;
  bool idle = false;  ///< not used since the survey of the same kind before this one
};

/// What a pool needs to know to grow.
struct Census {
  std::size_t slab_bytes = 0;
  std::size_t used_bytes = 0;
  std::array<BandUse, kBandCount> bands{};
  std::vector<EmptySlab> empty_slabs;
};

/// Hands out extents by best fit within their bands, and never reads or writes the slabs.
/// Thread-safe.
///
/// All threads start in one arena, which packs best. A thread that keeps finding it locked gets an
/// arena of its own. When that has no room it borrows the others' holes. If it keeps borrowing at
/// high speed, its arena becomes busy: it takes over an empty slab, or asks for a new one. A
/// request fails only if, at one instant, no hole within its reach in any arena fits it.
class RangeAllocator {
 public:
  static constexpr std::size_t kMostArenas = 32;

  RangeAllocator() { arenas_[0] = std::make_unique<Arena>(0); }

  /// Adds a slab, in which any block may be the first. If `first` fits in it, that is cut before
  /// any other thread can see the slab.
  Extent* add_slab(Range slab, const ArenaChoice& choice, std::optional<Cut> first = std::nullopt);

  /// False unless the slab is empty.
  bool remove_slab(Address begin) noexcept;

  /// Opens slabs to blocks of all sizes, for good: the smallest whose holes could give that many
  /// such extents. Throws std::bad_alloc.
  void reserve(Cut piece, std::size_t pieces);

  /// Lets a block of that band be the first in an empty slab of up to `slab_bytes`.
  void widen_band(Band band, std::size_t slab_bytes) noexcept { widened_[band] = slab_bytes; }

  /// For a pool that was refused a slab: every request reaches anywhere, until a slab is added.
  void suspend_bands() noexcept { bands_suspended_ = true; }

  /// Undoes widen_band and suspend_bands.
  void restore_bands() noexcept;

  /// Null if nothing fits. Throws std::bad_alloc.
  [[nodiscard]] Extent* allocate(Cut cut, ArenaChoice& choice, Reach reach = Reach::band) {
    Arena* home = arenas_[choice.home].get();
    if (!home->lock.try_lock()) [[unlikely]]
      home = &enter_crowded(choice);
    if (choice.contention > 0) --choice.contention;
    {
      const std::lock_guard lock(home->lock, std::adopt_lock);
      // Empty slabs come last, so that they stay empty and can be released.
      Extent* hole = home->find_hole(cut, kQuickLooks);
      if (hole == nullptr) {
        hole = home->find_empty_slab(cut, kQuickLooks, [&](const Extent& slab) {
          return suits(slab.bytes(), cut, 0) || home->may_mix(slab) ||
                 suits(slab.bytes(), cut, home->used_bytes());
        });
      }
      if (hole != nullptr) [[likely]]
        return &home->carve(*hole, cut);
    }
    return allocate_elsewhere(cut, choice, reach);
  }

  void free(Extent& extent) noexcept {
    Arena& arena = *arenas_[extent.arena];
    const std::lock_guard lock(arena.lock);
    arena.free(extent);
  }

  /// Gives `choice` an arena of its own, or a shared one if there are kMostArenas or memory is
  /// short.
  void move_out(ArenaChoice& choice) noexcept;

  /// Makes the arena of a thread that has moved out busy, and finds it an empty slab. If there is
  /// none, and the pool can spare one more, it sets `choice.wanted_slab`.
  void make_busy(ArenaChoice& choice) noexcept;

  /// Ends that for the arenas that have slowed down since the last call.
  void review_busy_arenas() noexcept;

  [[nodiscard]] std::vector<Range> empty_slabs() const;

  /// Lists the empty slabs, and starts a new period for their EmptySlab::idle.
  [[nodiscard]] std::vector<EmptySlab> survey_empty_slabs();

  /// It has its own periods for EmptySlab::idle.
  [[nodiscard]] Census take_census();

  [[nodiscard]] std::size_t free_bytes() const noexcept;
  [[nodiscard]] std::size_t used_bytes(Band band) const noexcept;
  [[nodiscard]] std::size_t largest_hole() const;

  /// How many such extents the holes of all bands could give.
  [[nodiscard]] std::size_t count_pieces(Cut cut) const;

  struct Place {
    Address extent_begin = 0;
    bool in_hole = false;
  };
  /// Absent outside the slabs. It walks the slab, so it is for explaining errors.
  [[nodiscard]] std::optional<Place> locate(Address address) const;

  /// Takes no lock, and visits spare extents too; their slots are free.
  template <class Visit>
  void for_each_extent(Visit visit) const {
    for (const auto& arena : arenas()) arena->store().for_each(visit);
  }

 private:
  class AllLocked;
  struct SlabEntry {
    std::size_t bytes;
    Extent* first;  // splits and joins keep the lower extent, so this never changes
  };

  static constexpr std::size_t kQuickLooks = 4;

  [[nodiscard]] std::span<const std::unique_ptr<Arena>> arenas() const noexcept {
    return {arenas_.data(), arena_count_.load(std::memory_order_acquire)};
  }

  /// Whether `cut` may claim a slab of that size for its band.
  [[nodiscard]] bool suits(std::size_t slab_bytes, Cut cut, std::size_t used_bytes) const noexcept {
    return slab_bytes <= kSlabOverFirstBlock * cut.bytes ||
           slab_bytes <= ordinary_slab(used_bytes) || slab_bytes <= widened_[cut.band];
  }

  Arena& enter_crowded(ArenaChoice& choice) noexcept;
  Extent* allocate_elsewhere(Cut cut, ArenaChoice& choice, Reach reach);
  Extent* borrow_hole(Cut cut, ArenaChoice& choice);
  Extent* search_everywhere(Cut cut, const ArenaChoice& choice, Reach reach);

  // These need all locks.
  template <class Find>
  [[nodiscard]] Extent* smallest_in_any_arena(Find find) const;
  [[nodiscard]] BandUse use_of(Band band) const noexcept;
  [[nodiscard]] Extent* find_in_sparse_band(Cut cut, std::size_t used_bytes);
  [[nodiscard]] Extent* find_in_any_band(Cut cut) const;
  [[nodiscard]] Extent* find_empty_slab(Address begin) const noexcept;
  [[nodiscard]] const SlabEntry* slab_around(Address address) const noexcept;

  template <class Visit>
  void for_each_hole(Visit visit) const;

  // Locks are taken in the order of this array.
  std::array<std::unique_ptr<Arena>, kMostArenas> arenas_;
  std::atomic<std::size_t> arena_count_{1};
  std::array<Relaxed<std::size_t>, kBandCount> widened_;
  Relaxed<bool> bands_suspended_;

  // These, and a change to the arenas above, need the lock of the first arena.
  std::map<Address, SlabEntry> slabs_;
  std::size_t slab_bytes_ = 0;
  std::size_t reserved_bytes_ = 0;
  std::size_t moves_ = 0;
  std::chrono::steady_clock::time_point last_review_ = std::chrono::steady_clock::now();
};

}  // namespace pinledger::heap
