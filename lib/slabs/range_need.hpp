#pragma once

#include "backing/region_pin.hpp"
#include "slabs/budget.hpp"

namespace pinledger::slabs {

/// What pinning the program's own `pages` needs. Pages that are in memory take no room, and neither
/// do hugetlb pages, touched or not.
Budget::Need need_for_range(Range pages, const os::System& system);

/// The same for a region, which knows the answer without a look at each page.
Budget::Need need_for_region(const backing::RegionMemory& memory);

}  // namespace pinledger::slabs
