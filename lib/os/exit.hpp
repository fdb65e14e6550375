#pragma once

#include <atomic>

namespace pinledger::os {

extern std::atomic<bool> exit_has_begun;

/// From here on the driver may be gone, so it is not called.
inline bool exiting() noexcept { return exit_has_begun.load(std::memory_order_relaxed); }

/// `task` runs once at exit, just after exiting() turns true. There is one such task. Except in a
/// forked child, it also does what notice_exit_first() does.
void set_exit_task(void (*task)()) noexcept;

/// Exit handlers and static destructors run newest first. After this call, exiting() turns true
/// before any of those that exist by now runs, the driver's among them.
void notice_exit_first() noexcept;

}  // namespace pinledger::os
