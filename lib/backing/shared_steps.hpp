// Steps that several kinds of backing share.
#pragma once

#include "backing/kind.hpp"
#include "os/memory.hpp"

namespace pinledger::backing {

/// Maps memory for the slab, applies `fork` to it, and makes it resident. Throws OUT_OF_MEMORY.
void map_resident(Slab& slab, const Order& order, os::Population how, Fork fork,
                  const os::System& system);

/// Call it straight after the mapping is made.
void apply_fork_option(Slab& slab, Fork fork) noexcept;

/// Notes the shared mapping behind the slab, if there is one.
void identify_mapping(Slab& slab, const os::System& system) noexcept;

}  // namespace pinledger::backing
