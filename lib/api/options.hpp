#pragma once

#include "base/settings.hpp"
#include "os/system.hpp"

namespace pinledger::detail {

// Both throw Error(BAD_OPTION).

/// As parse_options, for every option.
Settings parse_settings(std::string_view text, Settings base = {});

/// Applies PINLEDGER_OPTIONS, checks the whole, and fills in `release_after`.
Settings resolve_settings(Settings settings, const os::System& system);

}  // namespace pinledger::detail
