#pragma once

#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "slabs/budget.hpp"
#include "slabs/generation.hpp"
#include "slabs/slab_state.hpp"

namespace pinledger::slabs {

/// Owns the state of every slab of a pool. Thread-safe.
///
/// A state changes only through the transitions below. Each does nothing unless the slab is in a
/// state that it starts from. Slabs enter and leave the heap in the same step, so the heap and the
/// totals agree. Finding a slab takes log time, and no call waits for the driver.
class SlabTable {
  struct Entry : SlabInfo {
    Charge charge;
    std::shared_ptr<const driver::Owner> owner;
    const Generation* generation = nullptr;
    bool holds_addresses = false;  ///< it is lost, and we keep others from mapping there
  };
  using Entries = std::map<SlabId, Entry>;

 public:
  /// A slab on its way into the table. Make this first, so that nothing can fail after the pin.
  class NewSlab {
   public:
    /// Throws driver::OwnerWasReset or std::bad_alloc.
    NewSlab(const Generation& generation, Charge charge);

    [[nodiscard]] SlabInfo& info() { return entry_.mapped(); }
    [[nodiscard]] Charge& charge() { return entry_.mapped().charge; }

    std::uint64_t pin_nanoseconds = 0;
    bool is_fallback = false;

   private:
    friend class SlabTable;
    Entries::node_type entry_;
  };

  struct Added {
    bool in_use = false;    ///< false if it was set aside
    void* block = nullptr;  ///< for `first`, if that is large and fits
  };

  /// What came of a slab's release.
  struct Unpin {
    backing::Verdict verdict = backing::Verdict::released;
    std::uint64_t nanoseconds = 0;
  };

  // The transitions.

  /// To in_heap, borrowed or set_aside. If the owner was reset during the pin, it discards the slab
  /// and throws driver::OwnerWasReset. After std::bad_alloc the slab is set aside.
  Added add(NewSlab made, const heap::Request* first);

  /// From borrowed, set_aside, or in_heap if it is empty, to releasing. Absent if it is none of
  /// those, or if it is a pinned slab and the driver has kept another: that loss must not grow.
  std::optional<SlabInfo> begin_release(SlabId id);

  // From releasing, for the thread that began the release.

  /// Back to borrowed or set_aside, since the driver could not be called.
  void cancel_release(SlabId id) noexcept;
  /// Out of the table.
  void released(SlabId id, Unpin unpin) noexcept;
  void kept_by_driver(SlabId id, Unpin unpin) noexcept;
  void kept_by_child(SlabId id, Unpin unpin) noexcept;

  /// From unreleased, once no driver holds it: to kept_by_child, or with no child out of the table.
  void let_go(SlabId id, std::optional<os::Pid> child) noexcept;

  /// Ends the generation. What its owner took along goes to lost or lost_borrowed, or out of the
  /// table if no block can be in it. Returns the reserved bytes that were lost.
  std::size_t lose_to_reset(Generation& generation) noexcept;

  /// Drops the lost slabs whose blocks have all been freed, and puts into the heap the slabs that
  /// were set aside for them.
  void sweep_lost();

  /// From lost_borrowed out of the table.
  bool forget_lost_range(SlabId id) noexcept;

  // Notes, which change no state.

  void note_reserved_ahead(SlabId id) noexcept;
  /// `search` was made before the search began.
  void note_child(SlabId id, std::optional<os::Pid> child, os::ForkWatch search) noexcept;
  /// The driver reuses addresses. Where we map them first, no new slab needs to be set aside.
  void occupy_lost_addresses() noexcept;
  void reset_peak() noexcept;

  // Questions.

  [[nodiscard]] SlabTotals totals() const;

  /// The slabs in any of `states`, oldest first, with the totals of the same moment.
  struct Listing {
    std::vector<SlabInfo> slabs;
    SlabTotals totals;
  };
  [[nodiscard]] Listing list(std::initializer_list<SlabState> states) const;

  /// Those that hold no block, oldest first. Its time does not grow with the other slabs.
  [[nodiscard]] std::vector<SlabInfo> empty_slabs() const;

  /// Of a borrowed range, only the bytes that the program named count here.
  [[nodiscard]] bool overlaps_reserved(Range range) const;

  /// The pages of `bytes` that no borrowed range has yet.
  [[nodiscard]] Range pages_to_borrow(Range bytes) const;

  /// The borrowed ranges that the program named by `begin`: the pinned one first, then lost ones.
  struct BorrowedRange {
    SlabId id;
    std::size_t generation = 0;
  };
  [[nodiscard]] std::vector<BorrowedRange> borrowed_at(Address begin) const;

 private:
  Entries& in(SlabState state) { return entries_.at(static_cast<std::size_t>(state)); }
  [[nodiscard]] const Entries& in(SlabState state) const {
    return entries_.at(static_cast<std::size_t>(state));
  }
  Entry* find(SlabId id, std::initializer_list<SlabState> states) noexcept;
  [[nodiscard]] bool overlaps(SlabState state, Range range) const noexcept;

  // Borrowed ranges may share their first and last pages. Such a page is in the `range` of just one
  // of them, so that every sum has it once.
  [[nodiscard]] Range unshared_pages(Range bytes) const noexcept;
  /// For an entry that has just left the borrowed ones.
  void pass_shared_pages_on(Entry& leaving) noexcept;

  // Only these three change a state or the sums.
  Entry& insert(Entries::node_type node, SlabState state) noexcept;
  Entries::node_type extract(const Entry& entry) noexcept;
  void count(const Entry& entry, bool entering) noexcept;

  void move(const Entry& entry, SlabState state) noexcept { insert(extract(entry), state); }
  void end_release(SlabId id, Unpin unpin, std::optional<SlabState> state) noexcept;
  void lose(Entry& entry) noexcept;

  mutable std::mutex mutex_;
  std::array<Entries, kSlabStates> entries_;
  SlabTotals totals_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace pinledger::slabs
