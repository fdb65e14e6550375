#pragma once

#include <chrono>

namespace pinledger::driver {

/// How long to look for an idle moment, and which risks that is worth.
struct IdleWait {
  /// The default is long enough for the queue of an ordinary training step to run dry.
  std::chrono::milliseconds timeout{100};

  /// Another thread can post a receive just after the look. Only a program with other ranks, or
  /// with several GPUs, has anyone to receive from, so by default such a program never counts as
  /// idle.
  bool even_with_peers = false;

  /// The look ends any graph capture that is open, so by default a program that has made a graph
  /// never counts as idle. With this it is looked at, and a driver that can't tell counts as idle.
  bool is_last_resort = false;

  /// For when the call would otherwise fail.
  static IdleWait last_resort(std::chrono::milliseconds timeout) { return {timeout, true, true}; }
};

/// True as soon as every active GPU is seen to have no unfinished work, so that an unpin would not
/// wait. False if that is not seen in time, or if the work that an earlier call found has been
/// running for that long. It freezes no other thread.
///
/// Not for host callbacks. Without `even_with_peers` it reads the environment, so that is not for
/// the library's own threads. Throws std::bad_alloc.
bool gpus_become_idle(IdleWait wait);

/// Whether this thread's last such call saw work that did not end.
bool gpus_were_busy() noexcept;

}  // namespace pinledger::driver
