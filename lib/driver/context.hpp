#pragma once

#include "driver/driver.hpp"

namespace pinledger::driver {

enum class ContextState {
  intact,
  gone,         ///< destroyed or reset, with all its memory, streams and events
  out_of_reach  ///< in a host callback, or at exit: nothing more may be asked of the driver
};

/// One life of a context. After a reset the handle is the same, and the id is not.
struct ContextRef {
  Context handle = nullptr;
  Id id = 0;

  bool operator==(const ContextRef&) const = default;

  /// Takes about 12 ns, and no pin or unpin holds it up.
  [[nodiscard]] ContextState state(const Api& calls) const noexcept {
    Id now = 0;
    const Result result = calls.cuCtxGetId(handle, &now);
    return state_from(result, now);
  }

  /// From the answer of cuCtxGetId.
  [[nodiscard]] ContextState state_from(Result result, Id now) const noexcept {
    if (result == kSuccess) [[likely]]
      return now == id ? ContextState::intact : ContextState::gone;
    return result == kContextDestroyed || result == kInvalidContext ? ContextState::gone
                                                                    : ContextState::out_of_reach;
  }
};

/// Makes a context current, and puts the caller's back. Throws Error(DRIVER_ERROR).
class CurrentContext {
 public:
  CurrentContext(const Api& calls, Context context) : calls_(calls) {
    check(calls.cuCtxPushCurrent(context), "cuCtxPushCurrent");
  }
  ~CurrentContext() {
    Context popped = nullptr;
    calls_.cuCtxPopCurrent(&popped);
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

 private:
  const Api& calls_;
};

/// Without this, a pin, an unpin or an event query kills any thread's graph capture.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Api& calls) noexcept
      : calls_(calls), changed_(calls.cuThreadExchangeStreamCaptureMode(&mode_) == kSuccess) {}
  ~RelaxedCapture() {
    if (changed_) calls_.cuThreadExchangeStreamCaptureMode(&mode_);
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  const Api& calls_;
  int mode_ = kRelaxedCaptureMode;
  bool changed_;
};

}  // namespace pinledger::driver
