// The pools of the process, and the two threads that look after them: one keeps the books, and one
// does the chores that need the driver, where a pin can freeze it.
#pragma once

#include <memory>

#include "pool/core.hpp"

namespace pinledger::detail {

/// Throws as Pool's constructor does.
std::shared_ptr<Core> open_pool(const Options& options, os::System system = {});

/// Ends the pool. It stays registered, and on the ledger, while memory is left on its books.
void end_pool(Core& core) noexcept;

/// It does not read `core`, which may have been destroyed. False for a parent process's.
bool is_registered(const Core* core) noexcept;

/// A background unpin could freeze the process at any moment. So the slabs that a pool left at its
/// end wait for a call that may unpin anyway: any pool's trim, or its end.
void release_leftovers_of_ended_pools() noexcept;

}  // namespace pinledger::detail
