#pragma once

#include "stream/claim.hpp"

namespace pinledger::stream {

/// Adds a claim like `claim` that lasts until the graph that `stream` is capturing has been
/// destroyed, with all its copies and instances, and their last launch has ended. One capture gets
/// one claim on a block. Throws Error(DRIVER_ERROR), with nothing changed.
void claim_for_graph(const driver::Api& calls, driver::Stream stream, Claim claim);

}  // namespace pinledger::stream
