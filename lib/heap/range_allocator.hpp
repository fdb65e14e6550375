#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "heap/arena.hpp"

namespace pinledger::heap {

struct EmptySlab {
  Range range;
  bool idle = false;  ///< not used since the survey before this one
};

/// Hands out extents by best fit, and never reads or writes the slabs. Thread-safe.
///
/// All threads start in one arena, which packs best. A thread that keeps finding it locked gets an
/// arena of its own. When that has no room it borrows the others' holes, and if it keeps waiting
/// for those too, takes over an empty slab. A request fails only if, at one instant, no hole in any
/// arena fits it.
class RangeAllocator {
 public:
  static constexpr std::size_t kMostArenas = 32;

  /// Where one thread looks first.
  struct ArenaChoice {
    std::uint8_t home = 0;
    std::uint8_t lender = 0;       ///< the last other arena that had room
    std::uint16_t contention = 0;  ///< rises with each wait for a shared arena, and wears off
  };

  RangeAllocator() { arenas_[0] = std::make_unique<Arena>(0); }

  /// Adds a slab. If `first` fits in it, that is cut before any other thread can see the slab.
  Extent* add_slab(Range slab, ArenaChoice choice, std::optional<Cut> first = std::nullopt);

  /// False unless the slab is empty.
  bool remove_slab(Address begin) noexcept;

  /// Null if nothing fits. Throws std::bad_alloc.
  [[nodiscard]] Extent* allocate(Cut cut, ArenaChoice& choice) {
    Arena* home = arenas_[choice.home].get();
    if (!home->lock.try_lock()) [[unlikely]]
      home = &enter_crowded(choice);
    if (choice.contention > 0) --choice.contention;
    {
      const std::lock_guard lock(home->lock, std::adopt_lock);
      // Empty slabs come last, so that they stay empty and can be released.
      Extent* hole = home->holes().find(cut, kQuickLooks);
      if (hole == nullptr) hole = find_slab_to_start(*home, cut);
      if (hole != nullptr) [[likely]]
        return &home->carve(*hole, cut);
    }
    return allocate_elsewhere(cut, choice);
  }

  void free(Extent& extent) noexcept {
    Arena& arena = *arenas_[extent.arena];
    const std::lock_guard lock(arena.lock);
    arena.free(extent);
  }

  /// Gives `choice` an arena of its own, or a shared one if there are kMostArenas or memory is
  /// short.
  void move_out(ArenaChoice& choice) noexcept;

  [[nodiscard]] std::vector<Range> empty_slabs() const;

  /// Lists the empty slabs, and starts a new period for EmptySlab::idle.
  [[nodiscard]] std::vector<EmptySlab> survey_empty_slabs();

  [[nodiscard]] std::size_t free_bytes() const noexcept;
  [[nodiscard]] std::size_t largest_hole() const;

  /// How many such extents the holes could give.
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

  static constexpr std::size_t kQuickLooks = 4;

  [[nodiscard]] std::span<const std::unique_ptr<Arena>> arenas() const noexcept {
    return {arenas_.data(), arena_count_.load(std::memory_order_acquire)};
  }

  /// A small block would keep a very large slab from being released, so other arenas come first.
  [[nodiscard]] Extent* find_slab_to_start(const Arena& arena, Cut cut) const noexcept {
    Extent* slab = arena.empty_slabs().find(cut, kQuickLooks);
    const bool suits = slab == nullptr || slab->bytes() <= std::max(kFullSlab, 2 * cut.bytes);
    return suits || arenas().size() == 1 ? slab : nullptr;
  }

  Arena& enter_crowded(ArenaChoice& choice) noexcept;
  Extent* allocate_elsewhere(Cut cut, ArenaChoice& choice);
  Extent* take_over_empty_slab(Cut cut, ArenaChoice choice);
  Extent* borrow_hole(Cut cut, ArenaChoice& choice);
  Extent* search_everywhere(Cut cut, ArenaChoice choice);
  [[nodiscard]] Extent* find_empty_slab(Address begin) const noexcept;

  template <class Visit>
  void for_each_hole(Visit visit) const;

  // Locks are taken in the order of this array.
  std::array<std::unique_ptr<Arena>, kMostArenas> arenas_;
  std::atomic<std::size_t> arena_count_{1};

  // These, and a change to those above, need the lock of the first arena.
  struct SlabEntry {
    std::size_t bytes;
    Extent* first;  // splits and joins keep the lower extent, so this never changes
  };
  std::map<Address, SlabEntry> slabs_;
  std::size_t moves_ = 0;
};

}  // namespace pinledger::heap
