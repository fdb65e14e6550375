#pragma once

#include "base/range.hpp"

namespace pinledger::backing {

/// Makes the untouched pages of memory that the program is about to register itself, on several
/// threads. What can't be made is left to the driver, which knows the exact error.
void prepare_for_registration(Range bytes, bool only_for_reading);

}  // namespace pinledger::backing
