// The C API of regions. The C++ one stands on it.
#include <pinledger/region.h>

#include "api/last_error.hpp"
#include "api/region.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the C API's name
struct pinledger_region : pinledger::detail::RegionCore {
  using RegionCore::RegionCore;
};

int pinledger_region_create(pinledger_pool* pool, size_t bytes, uint32_t tag, const char* options,
                            pinledger_region** out) {
  namespace detail = pinledger::detail;
  return detail::guarded([&] {
    detail::required(out, "out") = nullptr;
    *out = new pinledger_region(detail::required(reinterpret_cast<detail::Core*>(pool), "pool"),
                                bytes, tag, options != nullptr ? options : "");
  });
}

int pinledger_region_wait(pinledger_region* region, int64_t timeout_ms) {
  return pinledger::detail::guarded([&] {
    const std::chrono::milliseconds timeout(timeout_ms);
    pinledger::detail::required(region, "region")
        .wait(timeout_ms >= 0 ? std::optional(timeout) : std::nullopt);
  });
}

void pinledger_region_cancel(pinledger_region* region) {
  if (region != nullptr) region->cancel();
}

void* pinledger_region_data(const pinledger_region* region) {
  return region != nullptr ? region->data() : nullptr;
}

size_t pinledger_region_size(const pinledger_region* region) {
  return region != nullptr ? region->size() : 0;
}

double pinledger_region_progress(const pinledger_region* region) {
  return region != nullptr ? region->progress() : 0;
}

void pinledger_region_destroy(pinledger_region* region) {
  // A forked child has none of its threads, and maybe not its mapping.
  if (region != nullptr && !region->inherited()) delete region;
}
