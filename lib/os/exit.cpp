#include "os/exit.hpp"

#include <cstdlib>

#include "os/fork.hpp"

namespace pinledger::os {

constinit std::atomic<bool> exit_has_begun{false};

namespace {

constinit std::atomic<void (*)()> exit_task{nullptr};

void begin_exit() {
  if (exit_has_begun.exchange(true)) return;
  if (const auto task = exit_task.load()) task();
}

}  // namespace

void set_exit_task(void (*task)()) noexcept {
  // A forked child has its parent's handler. It adds none, since one of the program's own threads
  // may have been in atexit at the fork.
  if (exit_task == nullptr || fork_depth == 0) notice_exit_first();
  exit_task = task;
}

void notice_exit_first() noexcept {
  // Handlers can't be taken back, so a program that makes pools without end must not add one each.
  constexpr unsigned kMostHandlers = 1024;
  static constinit std::atomic<unsigned> handlers{0};
  // A child that was forked in the middle of atexit would wait for its lock for ever.
  const auto no_forks = delay_forks();
  if (handlers < kMostHandlers && std::atexit(begin_exit) == 0) ++handlers;
}

}  // namespace pinledger::os
