#pragma once

#include <map>
#include <mutex>

#include "os/system.hpp"
#include "stream/claim.hpp"

namespace pinledger::stream {

/// The events that one thread has recorded, in a queue for each stream. A stream passes them in
/// that order, so one query can retire many.
///
/// Only its thread calls record and commit. Any thread may call the rest. `lock_` is never held
/// across a driver call.
class alignas(128) FenceLane {
 public:
  struct Fence {
    driver::Event event = nullptr;
    Claim claim;
    Fence* next = nullptr;
  };

  FenceLane() = default;
  FenceLane(const FenceLane&) = delete;
  FenceLane& operator=(const FenceLane&) = delete;
  ~FenceLane();

  /// Records an event on a recordable stream. commit must follow. Throws Error(DRIVER_ERROR).
  Fence& record(const driver::Api& calls, const StreamRef& stream);
  void commit(Fence& fence, Claim claim) noexcept;

  /// For its thread: collects now and then, so that events don't pile up.
  void collect_if_due(const driver::Api& calls) noexcept;

  /// For the background thread, which can't know when the program will reset the device and so
  /// destroy our events. It leaves the collecting to the lane's own thread, and steps in only when
  /// that has made no free for a second. It never destroys an event.
  void collect_if_left_alone(const driver::Api& calls, os::Clock::time_point now) noexcept;

  enum class Tidy { nothing, idle_queues, empty_queues };

  /// Releases the claims that have been passed, then destroys the events of such queues.
  void collect(const driver::Api& calls, Tidy tidy = Tidy::nothing) noexcept;

  struct Progress {
    std::uint64_t retired = 0;
    std::uint64_t waiting = 0;  ///< on streams that have not failed
    std::uint64_t failures = 0;
    os::Clock::duration longest_stall{};
  };

  /// Adds this lane's. It makes no driver call; a stall is timed from the calls of this.
  void add_progress(Progress& total, os::Clock::time_point now) noexcept;

 private:
  struct Queue {
    driver::ContextRef context;
    Fence* head = nullptr;
    Fence* tail = nullptr;
    Fence* spare = nullptr;
    std::uint64_t length = 0;
    bool recording = false;
    bool failed = false;
    bool used_lately = true;
    std::optional<os::Clock::time_point> stalled_since;
  };
  using Key = std::pair<driver::Id, driver::Id>;  // of the stream and of its context

  bool has_queue_in_reach(const driver::Api& calls) noexcept;
  void collect_locked(const driver::Api& calls, Tidy tidy) noexcept;
  driver::ContextState collect_queue(const driver::Api& calls, Queue& queue) noexcept;
  Fence* last_passed(const driver::Api& calls, Queue& queue, Fence* head, Fence* tail) noexcept;

  ShortLock lock_;
  std::map<Key, Queue> queues_;
  Queue* recording_ = nullptr;
  std::uint64_t retired_ = 0;
  std::uint64_t failures_ = 0;

  std::uint32_t commits_since_collect_ = 0;  // its thread's
  std::atomic<bool> collect_wanted_{false};
  os::Clock::time_point wanted_since_;  // the background thread's
  std::mutex collecting_;               // only its holder removes fences or queues
};

}  // namespace pinledger::stream
