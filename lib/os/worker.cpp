#include "os/worker.hpp"

#include <pthread.h>

#include <utility>

namespace pinledger::os {

SignalsBlocked::SignalsBlocked() {
  sigset_t all;
  sigfillset(&all);
  // A blocked fault would kill the process without running its handler.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &previous_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

Worker::Worker(const char* name, Task task) : task_(std::move(task)) {
  const SignalsBlocked blocked;
  thread_ = std::thread([this, name] {
    pthread_setname_np(pthread_self(), name);
    run();
  });
}

Worker::~Worker() {
  stop(std::chrono::milliseconds(0));
  if (thread_.joinable()) thread_.join();
}

void Worker::wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

void Worker::stop(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
  if (changed_.wait_for(lock, timeout, [this] { return stopped_; }) && thread_.joinable()) {
    thread_.join();
  }
}

void Worker::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    woken_ = false;
    lock.unlock();
    std::chrono::nanoseconds pause = std::chrono::seconds(1);
    try {
      pause = task_();
    } catch (const std::exception&) {
      // Background work must not end the program. The next run tries again.
    }
    lock.lock();
    changed_.wait_for(lock, pause, [this] { return woken_ || stopping_; });
  }
  stopped_ = true;
  changed_.notify_all();
}

}  // namespace pinledger::os
