#pragma once

#include "slabs/grower.hpp"

namespace pinledger::slabs {

/// All the parts that look after one pool's slabs.
struct PoolSlabs {
  /// The first two must outlive it. Throws as Budget's constructor does.
  PoolSlabs(const Settings& settings, const os::System& its_system,
            const std::string& shared_folder, OnChange observer)
      : generations(settings, its_system, table),
        system(its_system),
        on_change(std::move(observer)),
        budget(settings, system, shared_folder),
        releaser(settings, system, table, generations, on_change),
        grower(settings, system, budget, table, releaser, on_change) {}

  alignas(64) Generations generations;  // every allocation reads it
  const os::System& system;
  const OnChange on_change;
  alignas(64) Budget budget;
  SlabTable table;
  Releaser releaser;
  Grower grower;
};

}  // namespace pinledger::slabs
