#pragma once

#include <optional>

#include "ledger/books.hpp"

namespace pinledger::detail {

/// Checks that reserved = live + padding + pending + free. The slab table counts the first, a walk
/// over the blocks the next three, and the heap the last, so a fault in any of them shows.
/// Not thread-safe.
class BalanceCheck {
 public:
  /// Give it a count about once a second. A call that is in progress unbalances a count, so only
  /// two in a row with no change between them say anything. True if they changed drift().
  bool observe(const Stats& counted);

  /// The reserved bytes that were in no state when the pool was last at rest. Negative if the
  /// states added up to more.
  [[nodiscard]] std::int64_t drift() const { return drift_; }

  /// Takes out of a count what other threads' calls did to it, so that its states add up to the
  /// reserved bytes less the drift. A count of a pool at rest stays as it is.
  void square_up(ledger::Books& books) const;

 private:
  std::optional<Stats> last_;
  std::int64_t drift_ = 0;
};

}  // namespace pinledger::detail
