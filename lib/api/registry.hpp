// The pools of the process, and the two threads that look after them: one keeps the books, and one
// does the chores that need the driver, where a pin can freeze it.
#pragma once

#include <memory>

#include "pool/core.hpp"

namespace pinledger::detail {

/// Throws as Pool's constructor does.
std::shared_ptr<Core> open_pool(const Settings& settings, os::System system = {});

/// Pool::trim. It also releases the slabs that have emptied in pools that have ended.
std::size_t trim_pool(Core& core, std::optional<std::size_t> keep_bytes);

/// Ends the pool. It stays registered, and on the ledger, while memory is left on its books.
void end_pool(Core& core) noexcept;

/// It does not read `core`, which may have been destroyed. False for a parent process's.
bool is_registered(const Core* core) noexcept;

}  // namespace pinledger::detail
