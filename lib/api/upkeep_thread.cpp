#include "api/upkeep_thread.hpp"

namespace pinledger::detail {

void UpkeepThread::add(const std::shared_ptr<Core>& core) {
  {
    const std::lock_guard lock(mutex_);
    due_.emplace(os::Clock::now(), core);
  }
  worker_.wake();
}

std::chrono::nanoseconds UpkeepThread::visit_due_pools() {
  const os::Clock::time_point start = os::Clock::now();
  std::unique_lock lock(mutex_);
  while (!due_.empty() && due_.begin()->first <= start && !os::exiting()) {
    auto entry = due_.extract(due_.begin());
    lock.unlock();
    std::optional<std::chrono::milliseconds> pause;
    try {
      if (const auto core = entry.mapped().lock()) pause = visit_(*core);
    } catch (const std::exception&) {
      pause = std::chrono::seconds(1);  // one pool's trouble must not stop the work for the others
    }
    lock.lock();
    if (!pause) continue;
    entry.key() = os::Clock::now() + *pause;
    due_.insert(std::move(entry));
  }
  if (due_.empty() || os::exiting()) return std::chrono::hours(1);
  return due_.begin()->first - os::Clock::now();
}

}  // namespace pinledger::detail
