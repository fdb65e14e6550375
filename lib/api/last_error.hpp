// Turns exceptions into the statuses of the C API, and keeps each thread's last message.
#pragma once

#include <exception>

#include <pinledger/status.h>

namespace pinledger::detail {

/// Empty before the thread's first error.
const char* last_error() noexcept;

/// Only inside a handler of std::exception. Keeps the message, and returns the status.
int status_of_current_exception() noexcept;

template <class Work>
int guarded(Work work) {
  try {
    work();
    return PINLEDGER_OK;
  } catch (const std::exception&) {
    return status_of_current_exception();
  }
}

[[noreturn, gnu::cold]] void refuse_null(const char* name);

/// Throws Error(INVALID_ARGUMENT) for null.
template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) [[unlikely]]
    refuse_null(name);
  return *pointer;
}

}  // namespace pinledger::detail
