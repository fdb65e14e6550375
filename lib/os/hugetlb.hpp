#pragma once

#include "os/procfs.hpp"
#include "os/system.hpp"

namespace pinledger::os {

/// Whether its pages come from those that the node has set aside, so that touching them takes no
/// ordinary memory. smaps would say, but walks every page table of the process.
bool is_hugetlb(const Mapping& mapping, const System& system);

}  // namespace pinledger::os
