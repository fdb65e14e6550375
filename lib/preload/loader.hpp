// The dynamic loader, for libpinledger_preload.so. Nothing here needs the C++ runtime.
#pragma once

#include "preload/hooks.hpp"

namespace pinledger::preload {

using Dlsym = void* (*)(void*, const char*);

// A sanitizer comes to these two before the rest of libc works.

Dlsym libcs_dlsym();
/// The one that the process would have had without us.
Dlsym next_dlsym();

/// What libcuda.so.1 itself exports. Null if that is not loaded.
void* drivers_own(const char* symbol);

/// Whether that code is pinledger's or the driver's, whose pins must reach the driver.
bool is_exempt(const void* code);

/// The program has asked us for the driver, so the hooks will see its calls.
void note_reached();
/// Leaves the books to CUPTI, for good, if that has not happened by now. True if it did so.
bool claim_unless_reached();

/// Loaded on the first call. Null if that failed, which is said once.
Hooks* hooks();

}  // namespace pinledger::preload
