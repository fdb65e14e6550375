#pragma once

#include <utility>

namespace pinledger {

/// Runs an action at the end of the scope, unless it is cancelled.
template <class Action>
class Cleanup {
 public:
  explicit Cleanup(Action action) : action_(std::move(action)) {}
  ~Cleanup() {
    if (armed_) action_();
  }
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;

  void cancel() noexcept { armed_ = false; }

 private:
  Action action_;
  bool armed_ = true;
};

}  // namespace pinledger
