// A ledger's slabs, as the kernel sees them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "ledger/books.hpp"
#include "os/maps.hpp"

namespace pinledger::ledger {

/// Resident bytes by slab serial. A slab that is missing has not been measured.
using Residency = std::map<std::uint64_t, std::uint64_t>;

/// Absent if `smaps` has no figure for one of its mappings.
std::optional<std::uint64_t> measure_slab(Range range, os::FileId file, const os::Mappings& smaps);

/// `before` and `after` are the books on either side of the reading of `smaps`. Only slabs that
/// are in both are measured, since the others may have come or gone during it.
Residency measure(const Books& before, const os::Mappings& smaps, const Books& after);

/// The sum over the reserved slabs of `books`. Absent unless every one has been measured.
std::optional<std::uint64_t> resident_bytes(const Books& books, const Residency& residency);

}  // namespace pinledger::ledger
