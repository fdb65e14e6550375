#pragma once

#include "slabs/budget.hpp"

namespace pinledger::slabs {

/// What pinning the program's own `pages` needs. Pages that are in memory take no room, and neither
/// do hugetlb pages, touched or not.
Budget::Need need_for_range(Range pages, const os::System& system);

}  // namespace pinledger::slabs
