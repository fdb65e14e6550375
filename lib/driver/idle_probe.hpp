#pragma once

#include <chrono>

namespace pinledger::driver {

/// Long enough for the queue of an ordinary training step to run dry.
inline constexpr std::chrono::milliseconds kShortWaitForIdle{100};

/// True as soon as every active GPU is seen to have no unfinished work, so that an unpin would not
/// wait. False if that is not seen within `timeout`, or if the work that an earlier call found has
/// been running for that long. It freezes no other thread, and harms no graph capture.
///
/// This is only a hint: another thread may queue work at any moment. Not for host callbacks.
/// Throws std::bad_alloc.
bool gpus_become_idle(std::chrono::milliseconds timeout);

/// Whether this thread's last such call saw work that did not end.
bool gpus_were_busy() noexcept;

}  // namespace pinledger::driver
