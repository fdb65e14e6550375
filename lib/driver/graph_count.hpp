#pragma once

#include "driver/api.hpp"

namespace pinledger::driver {

/// False only if the program has never made a CUDA graph, so that no capture can be open.
/// It harms no capture. One thread at a time. Throws std::bad_alloc.
bool may_have_made_a_graph(const Api& calls);

}  // namespace pinledger::driver
