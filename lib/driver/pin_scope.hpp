#pragma once

#include <exception>
#include <mutex>

#include "driver/context.hpp"

namespace pinledger::driver {

enum class Blocking { allowed, never };

/// The process's one turn to pin or unpin, in relaxed capture mode. Some drivers corrupt their heap
/// when such calls overlap across GPUs.
class DriverTurn {
 public:
  /// Throws Error(WOULD_WAIT) only if it never waits.
  explicit DriverTurn(const Api& calls, Blocking blocking = Blocking::allowed);
  ~DriverTurn();
  DriverTurn(const DriverTurn&) = delete;
  DriverTurn& operator=(const DriverTurn&) = delete;

 private:
  std::unique_lock<std::mutex> lock_;
  RelaxedCapture relaxed_;
};

/// Returns once the threads that the last turn froze have had time to make their calls.
void let_other_threads_run();

/// Thrown when the owner turns out to have been reset. The caller starts again under the new one.
struct OwnerWasReset : std::exception {};

/// A turn with `owner` current. Throws OwnerWasReset, or Error(DRIVER_ERROR or EXITING).
class PinScope {
 public:
  explicit PinScope(ContextRef owner, Blocking blocking = Blocking::allowed);

  const Api* operator->() const { return &calls_; }

  /// For a call that has failed: a reset may have come in the middle of it.
  void throw_if_reset() const;

 private:
  ContextRef owner_;
  const Api& calls_;
  DriverTurn turn_;
  CurrentContext current_;
};

/// Throws Error(EXITING) once the driver may be gone.
void refuse_if_exiting();

/// Also true at exit, where the driver can't be asked and must not be called either.
bool in_host_callback();

/// Call it before waiting for another thread's pin or unpin, which may be waiting for this very
/// callback. Throws DRIVER_ERROR or EXITING.
void refuse_in_host_callback();

}  // namespace pinledger::driver
