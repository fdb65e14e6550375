#pragma once

#include <map>

#include "stream/all_work_queues.hpp"
#include "stream/fence_lane.hpp"

namespace pinledger::stream {

/// The waits for which no event could be recorded at the free: in a host callback, during a
/// capture, or after an error. By now the stream may have been destroyed, and the driver crashes on
/// such a handle. So they get their event when the program next shows us that stream.
/// The frees that named no stream, and wait for all work, are kept here too. Thread-safe.
class DeferredWaits {
 public:
  /// Takes a list.
  void add(Wait* waits) noexcept;

  /// Removes the list for one stream.
  [[nodiscard]] Wait* take(driver::Id stream) noexcept;

  /// Ends them all by waiting for the work queued in their contexts, which can freeze the process
  /// as an unpin does. If that wait fails they stay, and the failure is counted and logged.
  void settle();

  /// A block that waits for two streams counts twice.
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_ + all_work_.bytes(); }
  [[nodiscard]] bool has_waits_for_streams() const noexcept { return bytes_ > 0; }

  [[nodiscard]] AllWorkQueues& all_work() noexcept { return all_work_; }

  /// Counts the waits that another thread is settling as if they were events.
  void add_progress(FenceLane::Progress& total) const noexcept;

 private:
  Wait* take_all() noexcept;
  Wait* uncount(Wait* waits) noexcept;

  Relaxed<std::size_t> bytes_;
  std::atomic<std::uint64_t> threads_settling_{0};
  std::atomic<std::uint64_t> settled_{0};
  std::atomic<std::uint64_t> failures_{0};
  ShortLock lock_;
  Wait* unsorted_ = nullptr;  // adding must not allocate
  std::map<driver::Id, Wait*> by_stream_;
  AllWorkQueues all_work_;
};

}  // namespace pinledger::stream
