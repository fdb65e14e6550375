#pragma once

#include "audit/site_name.hpp"

namespace pinledger::exporter {

/// A namer for commands that run for long. It reads debug information once for each stack, and then
/// keeps only the name, since that information can be large. Thread-safe.
audit::SiteNamer remembering_namer(const os::System& system);

}  // namespace pinledger::exporter
