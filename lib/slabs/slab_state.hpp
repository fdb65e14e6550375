// What the slab table tells about its slabs. docs/design.md has the states and their transitions.
#pragma once

#include <array>
#include <optional>

#include <pinledger/stats.hpp>

#include "backing/slab.hpp"
#include "heap/slot.hpp"
#include "os/procfs.hpp"

namespace pinledger::slabs {

enum class SlabState : std::uint8_t {
  // These count as reserved.
  in_heap,    ///< blocks are cut from it
  borrowed,   ///< the program's own memory
  set_aside,  ///< pinned, but not in the heap, since a lost block has some of its addresses
  // These don't count at all.
  releasing,      ///< a thread is unpinning it
  lost,           ///< to a reset; listed until its blocks are freed
  lost_borrowed,  ///< to a reset; listed until the program unpins it
  // These count as unreleased.
  kept_by_driver,
  kept_by_child,
};
inline constexpr std::size_t kSlabStates = 8;

constexpr bool is_reserved(SlabState state) { return state <= SlabState::set_aside; }
constexpr bool is_unreleased(SlabState state) { return state >= SlabState::kept_by_driver; }

/// Names one slab for good, although its address may be used again.
struct SlabId {
  Address begin = 0;
  std::uint64_t serial = 0;

  auto operator<=>(const SlabId&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// A copy of what the table knew of a slab at one moment.
struct SlabInfo {
  SlabId id;
  SlabState state = SlabState::in_heap;
  backing::Slab slab;
  heap::Stamp stamp;            ///< of a borrowed range
  bool reserved_ahead = false;  ///< for reserve(), so no timer and no growth releases it
  bool still_mapped = false;    ///< kept by the driver in a way that shows when it ends

  std::optional<os::Pid> child;  ///< a forked process that mapped it at the last search
  std::optional<os::ForkWatch> last_search;

  [[nodiscard]] std::size_t bytes() const { return slab.range.bytes; }
};

struct SlabTotals {
  struct Sum {
    std::size_t slabs = 0;
    std::size_t bytes = 0;
  };
  std::array<Sum, kSlabStates> by_state{};
  Sum reserved;
  Sum unreleased;
  std::array<std::uint64_t, 8> reserved_by_backing{};
  std::size_t borrowed_live_bytes = 0;  ///< what the program named, without the rest of the pages

  /// Only the counters about slabs are used, and peak_reserved_bytes.
  Stats counters{};
  /// Rises with every transition.
  std::uint64_t version = 0;

  [[nodiscard]] const Sum& of(SlabState state) const {
    return by_state.at(static_cast<std::size_t>(state));
  }
  [[nodiscard]] std::size_t all_slabs() const {
    std::size_t slabs = 0;
    for (const Sum& sum : by_state) slabs += sum.slabs;
    return slabs;
  }
};

}  // namespace pinledger::slabs
