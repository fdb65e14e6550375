#pragma once

#include <pinledger/options.hpp>

#include "base/per_thread.hpp"
#include "stream/deferred_waits.hpp"
#include "stream/fence_lane.hpp"

namespace pinledger::stream {

inline os::Clock::time_point deadline_after(std::chrono::milliseconds timeout) {
  return timeout == kNever ? os::Clock::time_point::max() : os::Clock::now() + timeout;
}

/// Keeps freed blocks pending until their streams have passed and their graphs have ended.
/// Thread-safe. The blocks that it is given are live, unless the program frees one twice at once.
class StreamOrder {
 public:
  explicit StreamOrder(const os::System& system) : system_(system) {}

  /// Throws Error(DRIVER_ERROR), with nothing changed.
  void use(heap::Heap& heap, const heap::Block& block, driver::Stream stream,
           driver::ContextRef owner);

  /// Each returns false, with nothing changed, if the block was not live after all.
  [[nodiscard]] bool free(heap::Heap& heap, const heap::Block& block) noexcept;
  [[nodiscard]] bool free(heap::Heap& heap, const heap::Block& block, driver::Stream stream,
                          driver::ContextRef owner);
  [[nodiscard]] bool free_after_all_work(heap::Heap& heap, const heap::Block& block);

  /// Reuses what the streams have passed. Waits for none.
  void collect(FenceLane::Tidy tidy = FenceLane::Tidy::nothing) noexcept;

  /// The same from the background thread, which keeps away from events while the program works.
  void collect_in_background() noexcept;

  /// True as soon as any thread has retired more than `retired` fences. False at the deadline, or
  /// when there is nothing to wait for.
  bool wait_for_progress(std::uint64_t retired, os::Clock::time_point deadline);

  /// At the pool's end: waits for the pending blocks, up to the deadline for those that have an
  /// event, and destroys the events.
  void finish(os::Clock::time_point deadline);

  [[nodiscard]] FenceLane::Progress progress() noexcept;
  [[nodiscard]] DeferredWaits& deferred_waits() noexcept { return deferred_; }

 private:
  const driver::Api* find_calls();
  void note_use(const driver::Api& calls, heap::Heap& heap, const heap::Block& block,
                const StreamView& view);
  void fence_at_free(const driver::Api& calls, Wait* wait) noexcept;
  void fence_deferred_waits(const driver::Api& calls, const StreamRef& stream) noexcept;
  void fence(const driver::Api& calls, const StreamRef& stream, Wait* wait);

  const os::System& system_;
  std::atomic<const driver::Api*> calls_{nullptr};  // null until a stream has been seen
  PerThread<FenceLane> lanes_;
  DeferredWaits deferred_;
  std::atomic<std::uint64_t> failed_records_{0};
};

}  // namespace pinledger::stream
