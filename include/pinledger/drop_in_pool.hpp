#pragma once

#include <string_view>

#include <pinledger/drop_in_pool.h>
#include <pinledger/pool.hpp>

namespace pinledger {

/// The pool of pinledger_drop_in_pool(). Thread-safe. Throws as Pool's constructor does.
[[nodiscard]] PINLEDGER_API Pool& drop_in_pool();

/// Sets that pool's options, as "key=value,...", for this process and the children that it forks.
/// PINLEDGER_OPTIONS overrides them. A second call replaces all that the first set. Thread-safe.
/// Throws as parse_options does, or INVALID_ARGUMENT if the pool has been made.
PINLEDGER_API void configure_drop_in_pool(std::string_view options);

}  // namespace pinledger
