#pragma once

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <functional>
#include <mutex>
#include <thread>

namespace pinledger::os {

/// Threads started while this exists take none of the program's signals.
class SignalsBlocked {
 public:
  SignalsBlocked();
  ~SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t previous_{};
};

/// A thread that runs a task again and again. The task returns the time until its next run.
class Worker {
 public:
  using Task = std::function<std::chrono::nanoseconds()>;

  /// `name` has at most 15 characters. The first run starts at once.
  Worker(const char* name, Task task);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Starts the next run early.
  void wake();

  /// Starts no further run, and waits up to `timeout` for the one in progress.
  void stop(std::chrono::milliseconds timeout);

 private:
  void run();

  Task task_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  bool stopping_ = false;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace pinledger::os
