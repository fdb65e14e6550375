// cuMemHostRegister. It leaves no trace in the process, so only the node's counter can check it.
#pragma once

#include "backing/kind.hpp"

namespace pinledger::backing {

/// Whether the node's counter is fine enough to show a pin of `bytes`.
bool is_countable(Range bytes);

/// Throws as Kind::make does.
void register_memory(Slab& slab, Range bytes, driver::Blocking blocking, const os::System& system);

/// If other code has already unregistered `bytes`, it does nothing, and the release is unchecked.
Verdict unregister_memory(const Slab& slab, Range bytes, const os::System& system);

}  // namespace pinledger::backing
