#pragma once

#include <string>
#include <string_view>

#include "driver/api.hpp"

namespace pinledger::driver {

/// Loads libcuda.so.1, but does not initialise it, so the program can still fork or set
/// CUDA_VISIBLE_DEVICES. Throws Error(NO_DRIVER).
const Api& api();

/// Null where api() would throw.
const Api* find_api();

/// Initialises the driver, and returns the number of GPUs, at least one. Throws Error(NO_DRIVER).
int initialize();

/// A driver call by name, or null.
void* find_call(const char* name);

/// How cudaHostAlloc aligns a block. Programs count on that, for O_DIRECT and for textures.
std::size_t alignment_for(std::size_t bytes);

/// Such as "cuMemHostAlloc failed with CUDA_ERROR_OUT_OF_MEMORY (2)".
std::string describe(Result result, std::string_view call);

[[noreturn]] void fail(Result result, std::string_view call);

/// Throws Error(DRIVER_ERROR), or Error(EXITING) if the driver has shut down.
inline void check(Result result, std::string_view call) {
  if (result != kSuccess) [[unlikely]]
    fail(result, call);
}

/// As check, but a refusal to pin throws Error(PIN_REFUSED).
void check_pin(Result result, std::string_view call);

}  // namespace pinledger::driver
