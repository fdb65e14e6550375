#pragma once

#include <map>

#include "os/worker.hpp"
#include "pool/core.hpp"

namespace pinledger::detail {

/// A background thread that visits each pool when that pool's time has come, so that the cost of a
/// visit does not grow with the number of pools. Thread-safe.
class UpkeepThread {
 public:
  /// Returns the time until the next visit, or nothing if the pool needs no more.
  using Visit = std::function<std::optional<std::chrono::milliseconds>(Core&)>;

  /// Throws std::system_error.
  UpkeepThread(const char* name, Visit visit)
      : visit_(std::move(visit)), worker_(name, [this] { return visit_due_pools(); }) {}

  /// The first visit comes at once. It does not keep the pool alive.
  void add(const std::shared_ptr<Core>& core);

  void stop(std::chrono::milliseconds timeout) { worker_.stop(timeout); }

 private:
  std::chrono::nanoseconds visit_due_pools();

  Visit visit_;
  std::mutex mutex_;
  std::multimap<os::Clock::time_point, std::weak_ptr<Core>> due_;
  os::Worker worker_;
};

}  // namespace pinledger::detail
