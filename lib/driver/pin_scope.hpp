#pragma once

#include <exception>
#include <mutex>

#include "driver/context.hpp"
#include "driver/owner.hpp"

namespace pinledger::driver {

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

/// Thrown when the owner turns out to have been reset. The caller starts again under the new one.
struct OwnerWasReset : std::exception {};

/// A turn with `owner` current. Throws OwnerWasReset, or Error(DRIVER_ERROR or EXITING).
class PinScope {
 public:
  explicit PinScope(ContextRef owner, Blocking blocking = Blocking::allowed);

  const Api* operator->() const { return &calls_; }

 private:
  const Api& calls_;
  DriverTurn turn_;
  CurrentContext current_;
};

/// Waits for all work queued in `context`, by pinning and unpinning one page. Unlike a
/// synchronisation, that leaves a graph capture unharmed. Throws as PinScope does.
void wait_for_queued_work(ContextRef context);

/// Call it before waiting for another thread's pin or unpin, which may be waiting for this very
/// callback. Throws DRIVER_ERROR or EXITING.
void refuse_in_host_callback();

}  // namespace pinledger::driver
