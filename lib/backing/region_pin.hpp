// Fills a region's memory and registers it, step by step.
#pragma once

#include <atomic>

#include "backing/kind.hpp"
#include "backing/region_memory.hpp"

namespace pinledger::backing {

struct RegionPin {
  const RegionMemory& memory;
  std::size_t stride = 0;  ///< no copy crosses a multiple of it; 0 if any may
  std::function<bool()> is_cancelled;
  std::atomic<double>& progress;  ///< from 0 to 1
};

/// For a slab whose `borrowed` is the region's range. Throws as Kind::make does, or CANCELLED, and
/// then leaves nothing registered.
void pin_region(Slab& slab, const RegionPin& pin, const Order& order, const os::System& system);

/// Unregisters the parts in the first `bytes` of a region. If one stays pinned, the verdict says
/// so.
Verdict unregister_parts(const Slab& slab, std::size_t bytes, const os::System& system);

}  // namespace pinledger::backing
