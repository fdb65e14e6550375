// Locks on byte ranges that belong to an open file, and so end with the last descriptor or mapping
// of it. Unlike POSIX locks, they survive when the process closes another descriptor of the file.
// None of these calls waits.
#pragma once

#include <optional>

#include "base/range.hpp"
#include "os/file.hpp"

namespace pinledger::os {

enum class Lock { shared, exclusive, none };

/// Lock::none unlocks.
bool try_lock(const File& file, Range range, Lock kind);

/// One lock that another holder has within `range`, or an empty range if there is none.
/// Absent if the kernel can't say.
std::optional<Range> find_lock(const File& file, Range range);

}  // namespace pinledger::os
