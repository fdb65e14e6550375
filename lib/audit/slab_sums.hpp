#pragma once

#include "ledger/books.hpp"

namespace pinledger::audit {

/// Slabs that are known by their totals, and not by their addresses.
struct SlabSums {
  decltype(ledger::PoolRow::reserved_by_backing) by_backing{};  ///< the reserved ones
  std::uint64_t unreleased = 0;

  void add_all(const ledger::Books& books);
  /// Those that the ledger had no room to list.
  void add_omitted(const ledger::Books& books);

  [[nodiscard]] std::uint64_t reserved(Backing backing) const {
    return by_backing.at(static_cast<std::size_t>(backing));
  }
};

}  // namespace pinledger::audit
