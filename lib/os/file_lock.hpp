// Locks on byte ranges that belong to an open file, and so end with the last descriptor or mapping
// of it. Unlike POSIX locks, they survive when the process closes another descriptor of the file.
// None of these calls waits for a lock.
#pragma once

#include <optional>
#include <vector>

#include "base/range.hpp"
#include "os/file.hpp"

namespace pinledger::os {

enum class Lock { shared, exclusive, none };

/// Lock::none unlocks.
bool try_lock(const File& file, Range range, Lock kind);

/// Whether a search also finds the locks that were taken through the searching descriptor.
enum class Holders { others, all };

/// One lock that overlaps `range`, or an empty range if there is none.
/// Absent if the kernel can't say.
std::optional<Range> find_lock(const File& file, Range range, Holders holders = Holders::others);

/// The locks of other holders that overlap `range`, in no order. One that lies wholly under
/// another may be left out.
std::vector<Range> list_locks(const File& file, Range range);

/// Sleeps for about half a millisecond at most. The time differs between processes, so that two
/// which wanted the same locks at the same moment don't do so again.
void pause_after_collision();

}  // namespace pinledger::os
