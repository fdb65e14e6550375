// Asks the kernel again who holds the memory that a pool can't give back. None of this calls the
// driver, and all of it is thread-safe.
#pragma once

#include "backing/forked_children.hpp"
#include "slabs/slab_table.hpp"

namespace pinledger::slabs {

/// Drops the unreleased slabs that the driver and the forked children have since let go of.
void recheck_unreleased(SlabTable& table, const os::System& system);

/// Finds out which empty slabs a forked child maps, and notes that in the table.
void recheck_inherited(SlabTable& table, const os::System& system);

/// The same for one slab. Returns the child.
std::optional<os::Pid> search_for_child(SlabTable& table, const SlabInfo& slab,
                                        backing::ForkedChildren& children);

}  // namespace pinledger::slabs
