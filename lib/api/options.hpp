#pragma once

#include <pinledger/options.hpp>

#include "os/system.hpp"

namespace pinledger::detail {

/// Applies PINLEDGER_OPTIONS, checks the whole, and fills in `release_after`.
/// Throws Error(BAD_OPTION).
Options resolve_options(Options options, const os::System& system);

}  // namespace pinledger::detail
