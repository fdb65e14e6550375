#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <mutex>

#include "ledger/books.hpp"
#include "os/system.hpp"
#include "pool/generation.hpp"
#include "slabs/budget.hpp"

namespace pinledger::detail {

/// A slab, and where it stands.
struct Holding {
  enum class Standing {
    in_heap,
    borrowed,   ///< the program's own memory
    set_aside,  ///< reserved, but not handed out while it overlaps a lost block
    leaving,    ///< being released
    lost,       ///< to a reset; listed until its blocks are freed
    kept_by_driver,
    kept_by_child,
  };

  backing::Slab slab;
  slabs::Charge charge;
  Standing standing = Standing::in_heap;
  std::uint64_t serial = 0;
  heap::Heap* heap = nullptr;
  heap::Stamp stamp;          ///< of a borrowed range
  bool asked_for = false;     ///< by reserve(), so no timer and no growth releases it
  bool still_mapped = false;  ///< kept_by_driver in a way that shows when it ends
  bool placeholder = false;   ///< lost, and we hold its addresses
  std::optional<os::Pid> child;
  os::Clock::time_point empty_since;

  [[nodiscard]] std::size_t bytes() const { return slab.range.bytes; }
  [[nodiscard]] bool is_reserved() const { return standing <= Standing::set_aside; }
  [[nodiscard]] bool is_unreleased() const { return standing >= Standing::kept_by_driver; }
};

/// Every slab of a pool. Lock it for all access, and never across a pin or an unpin. Slabs enter
/// and leave the heap under that lock, so the two agree.
struct Inventory {
  using Holdings = std::list<Holding>;

  std::mutex mutex;
  Holdings holdings;

  /// Only the counters about slabs are used, and peak_reserved_bytes.
  Stats counters{};
  std::uint64_t last_serial = 0;

  template <class Predicate>
  [[nodiscard]] std::size_t bytes_where(Predicate predicate) const {
    std::size_t bytes = 0;
    for (const Holding& holding : holdings) {
      if (std::invoke(predicate, holding)) bytes += holding.bytes();
    }
    return bytes;
  }
  [[nodiscard]] std::size_t reserved_bytes() const { return bytes_where(&Holding::is_reserved); }

  [[nodiscard]] bool overlaps_lost_blocks(Range range) const {
    return std::any_of(holdings.begin(), holdings.end(), [&](const Holding& holding) {
      return holding.standing == Holding::Standing::lost && holding.slab.borrowed.bytes == 0 &&
             holding.slab.range.overlap(range) > 0;
    });
  }
};

}  // namespace pinledger::detail
