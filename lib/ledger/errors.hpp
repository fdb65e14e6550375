// The statuses that a ledger counts, and their names.
#pragma once

#include <array>

#include <pinledger/status.h>

namespace pinledger::ledger {

/// A request for memory that was sound, and not met.
inline constexpr std::array kFailures{PINLEDGER_OVER_BUDGET, PINLEDGER_OUT_OF_MEMORY,
                                      PINLEDGER_PIN_REFUSED, PINLEDGER_NO_DRIVER,
                                      PINLEDGER_DRIVER_ERROR};

/// A call that no pool could have served.
inline constexpr std::array kMisuses{PINLEDGER_DOUBLE_FREE,      PINLEDGER_FOREIGN_POINTER,
                                     PINLEDGER_INTERIOR_POINTER, PINLEDGER_UNKNOWN_TAG,
                                     PINLEDGER_SIZE_OVERFLOW,    PINLEDGER_INVALID_ARGUMENT};

constexpr const char* status_name(int status) {
  constexpr std::array kNames{
      "ok",           "invalid_argument", "bad_option",       "unknown_tag", "size_overflow",
      "over_budget",  "out_of_memory",    "pin_refused",      "no_driver",   "driver_error",
      "double_free",  "foreign_pointer",  "interior_pointer", "forked",      "exiting",
      "system_error", "would_wait",       "cancelled"};
  static_assert(kNames.size() == PINLEDGER_CANCELLED + 1);
  const auto index = static_cast<std::size_t>(status);
  return index < kNames.size() ? kNames[index] : "unknown";
}

}  // namespace pinledger::ledger
