#include "stream/fence_lane.hpp"

#include "base/cleanup.hpp"
#include "os/exit.hpp"

namespace pinledger::stream {
namespace {

using Fence = FenceLane::Fence;
using driver::ContextState;

/// With no `calls`, the events are left to their context.
void delete_fences(Fence* fence, const driver::Api* calls) {
  while (fence != nullptr) {
    if (calls != nullptr) calls->cuEventDestroy(fence->event);
    delete std::exchange(fence, fence->next);
  }
}

}  // namespace

FenceLane::~FenceLane() {
  for (auto& [key, queue] : queues_) {
    delete_fences(queue.head, nullptr);
    delete_fences(queue.spare, nullptr);
  }
}

Fence& FenceLane::record(const driver::Api& calls, const StreamRef& stream) {
  Fence* fence = nullptr;
  {
    const std::lock_guard lock(lock_);
    recording_ = &queues_[{stream.id, stream.context.id}];
    if (recording_->context.handle == nullptr) recording_->context = stream.context;
    recording_->recording = true;
    fence = recording_->spare;
    if (fence != nullptr) recording_->spare = fence->next;
  }
  Cleanup undo([&] {
    const std::lock_guard lock(lock_);
    if (fence != nullptr) fence->next = std::exchange(recording_->spare, fence);
    recording_->recording = false;
  });
  if (fence == nullptr) [[unlikely]] {
    auto made = std::make_unique<Fence>();
    const driver::CurrentContext current(calls, stream.context.handle);
    driver::check(calls.cuEventCreate(&made->event, driver::kEventWithoutTiming), "cuEventCreate");
    fence = made.release();
  }
  const StreamScope scope(calls, stream);
  driver::check(calls.cuEventRecord(fence->event, stream.handle), "cuEventRecord");
  undo.cancel();
  return *fence;
}

void FenceLane::commit(Fence& fence, Claim claim) noexcept {
  fence.claim = claim;
  fence.next = nullptr;
  ++commits_since_collect_;
  const std::lock_guard lock(lock_);
  Queue& queue = *recording_;
  (queue.tail != nullptr ? queue.tail->next : queue.head) = &fence;
  queue.tail = &fence;
  ++queue.length;
  queue.recording = false;
  queue.used_lately = true;
}

void FenceLane::collect_if_due(const driver::Api& calls) noexcept {
  constexpr std::uint32_t kCommitsPerCollect = 64;
  if (commits_since_collect_ < kCommitsPerCollect && !collect_wanted_) [[likely]]
    return;
  commits_since_collect_ = 0;
  collect_wanted_ = false;
  // This is a free, so it does not wait for another collector.
  if (const std::unique_lock lock(collecting_, std::try_to_lock); lock) {
    constexpr std::size_t kManyStreams = 64;
    collect_locked(calls, queues_.size() > kManyStreams ? Tidy::idle_queues : Tidy::nothing);
  }
}

void FenceLane::collect_if_left_alone(const driver::Api& calls,
                                      os::Clock::time_point now) noexcept {
  constexpr std::chrono::milliseconds kQuietTime{950};  // just under the time between two visits
  if (!collect_wanted_.exchange(true)) wanted_since_ = now;
  if (now - wanted_since_ < kQuietTime) return;
  wanted_since_ = now;
  collect(calls);
}

void FenceLane::collect(const driver::Api& calls, Tidy tidy) noexcept {
  std::unique_lock lock(collecting_, std::try_to_lock);
  if (!lock) {
    // Its holder may be frozen by an unpin that waits for this thread, if this is a host callback.
    if (!has_queue_in_reach(calls)) return;
    lock.lock();
  }
  collect_locked(calls, tidy);
}

bool FenceLane::has_queue_in_reach(const driver::Api& calls) noexcept {
  std::unique_lock lock(lock_);
  if (queues_.empty() || os::exiting()) return false;
  const driver::ContextRef context = queues_.begin()->second.context;
  lock.unlock();
  return context.state(calls) != ContextState::out_of_reach;
}

void FenceLane::collect_locked(const driver::Api& calls, Tidy tidy) noexcept {
  std::unique_lock lock(lock_);
  for (auto next = queues_.begin(); next != queues_.end() && !os::exiting();) {
    Queue& queue = next->second;
    if (queue.head == nullptr && tidy == Tidy::nothing) {
      ++next;
      continue;
    }
    lock.unlock();
    const ContextState state = collect_queue(calls, queue);
    lock.lock();
    const bool idle = tidy == Tidy::idle_queues && !std::exchange(queue.used_lately, false);
    const bool done = queue.head == nullptr && !queue.recording &&
                      state != ContextState::out_of_reach && (idle || tidy == Tidy::empty_queues);
    if (!done) {
      ++next;
      continue;
    }
    Fence* spare = queue.spare;
    next = queues_.erase(next);
    lock.unlock();
    delete_fences(spare, state == ContextState::intact ? &calls : nullptr);
    lock.lock();
  }
}

ContextState FenceLane::collect_queue(const driver::Api& calls, Queue& queue) noexcept {
  std::unique_lock lock(lock_);
  Fence* const head = queue.head;
  Fence* const tail = queue.tail;
  lock.unlock();

  const ContextState state = queue.context.state(calls);
  if (head == nullptr || state == ContextState::out_of_reach) return state;
  // A context that is gone took its unfinished work with it.
  Fence* const last = state == ContextState::gone ? tail : last_passed(calls, queue, head, tail);
  if (last == nullptr) return state;

  std::uint64_t count = 1;
  for (const Fence* fence = head; fence != last; fence = fence->next, ++count)
    fence->claim.release();
  last->claim.release();

  lock.lock();
  queue.head = std::exchange(last->next, queue.spare);
  if (queue.head == nullptr) queue.tail = nullptr;
  queue.spare = head;
  queue.length -= count;
  queue.stalled_since.reset();
  retired_ += count;
  return state;
}

Fence* FenceLane::last_passed(const driver::Api& calls, Queue& queue, Fence* head,
                              Fence* tail) noexcept {
  if (queue.failed) return nullptr;
  const driver::RelaxedCapture relaxed(calls);
  bool failed = false;
  const auto passed = [&](const Fence* fence) {
    // A reset marks its context as gone long before it destroys the events, so ask each time.
    if (queue.context.state(calls) != ContextState::intact) return false;
    const driver::Result result = calls.cuEventQuery(fence->event);
    failed |= result != driver::kSuccess && result != driver::kNotReady &&
              result != driver::kContextDestroyed && result != driver::kDeinitialized &&
              result != driver::kNotPermitted;
    return result == driver::kSuccess;
  };
  if (passed(tail)) return tail;

  // Gallop from the head, so that the cost follows what is retired and not the queue's length.
  Fence* last = nullptr;
  bool overshot = false;
  for (std::size_t stride = 1; stride > 0 && !failed; stride = overshot ? stride / 2 : stride * 2) {
    Fence* probe = last != nullptr ? last->next : head;
    for (std::size_t step = 1; step < stride && probe != tail; ++step) probe = probe->next;
    if (probe != tail && passed(probe)) {
      last = probe;
    } else {
      overshot = true;
    }
  }
  if (failed) {
    const std::lock_guard lock(lock_);
    queue.failed = true;
    ++failures_;
  }
  return last;
}

void FenceLane::add_progress(Progress& total, os::Clock::time_point now) noexcept {
  const std::lock_guard lock(lock_);
  total.retired += retired_;
  total.failures += failures_;
  for (auto& [key, queue] : queues_) {
    if (queue.head == nullptr) continue;
    if (!queue.failed) total.waiting += queue.length;
    if (!queue.stalled_since) queue.stalled_since = now;
    total.longest_stall = std::max(total.longest_stall, now - *queue.stalled_since);
  }
}

}  // namespace pinledger::stream
