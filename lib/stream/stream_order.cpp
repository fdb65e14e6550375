#include "stream/stream_order.hpp"

#include <thread>

#include "base/cleanup.hpp"
#include "os/exit.hpp"
#include "stream/graph_claim.hpp"

namespace pinledger::stream {
namespace {

using State = StreamView::State;

Uses& attach_uses(heap::Slot& slot) {
  void* attached = slot.attachment.load(std::memory_order_acquire);
  if (attached == nullptr) {
    auto fresh = std::make_unique<Uses>();
    if (slot.attachment.compare_exchange_strong(attached, fresh.get())) return *fresh.release();
  }
  return *static_cast<Uses*>(attached);
}

void end_wait(Wait* wait) {
  wait->claim.release();
  delete wait;
}

}  // namespace

/// Null on a machine with no driver, where no stream can have work.
const driver::Api* StreamOrder::find_calls() {
  const driver::Api* calls = calls_.load(std::memory_order_acquire);
  if (calls == nullptr) [[unlikely]] {
    calls = driver::find_api();
    if (calls != nullptr) os::notice_exit_first();
    calls_.store(calls, std::memory_order_release);
  }
  return calls;
}

void StreamOrder::use(heap::Heap& heap, const heap::Block& block, driver::Stream stream,
                      driver::ContextRef owner) {
  if (const driver::Api* calls = find_calls()) {
    note_use(*calls, heap, block, inspect(*calls, stream, owner));
  }
}

void StreamOrder::note_use(const driver::Api& calls, heap::Heap& heap, const heap::Block& block,
                           const StreamView& view) {
  if (view.state == State::idle) return;
  Uses& uses = attach_uses(*block.slot);
  const Claim claim{&heap, block, &uses};
  if (view.state == State::capturing) {
    claim_for_graph(calls, view.stream.handle, claim);
    return;
  }
  if (view.state == State::recordable) fence_deferred_waits(calls, view.stream);
  const std::lock_guard lock(uses.lock);
  for (const Wait* wait = uses.waits; wait != nullptr; wait = wait->next) {
    const StreamRef& known = wait->stream;
    if (known.id == view.stream.id && known.context == view.stream.context) return;
  }
  uses.waits = new Wait{view.stream, claim, uses.waits};
  ++uses.claims;
}

bool StreamOrder::free(heap::Heap& heap, const heap::Block& block) noexcept {
  if (!block.slot->has_attachment()) return heap.free(block);
  if (!heap.make_pending(block)) return false;
  auto* uses = static_cast<Uses*>(block.slot->attachment.exchange(nullptr));
  for (Wait* wait = std::exchange(uses->waits, nullptr); wait != nullptr;) {
    Wait* next = std::exchange(wait->next, nullptr);
    fence_at_free(*calls_, wait);
    wait = next;
  }
  Claim{&heap, block, uses}.release();
  return true;
}

bool StreamOrder::free(heap::Heap& heap, const heap::Block& block, driver::Stream stream,
                       driver::ContextRef owner) {
  const driver::Api* calls = find_calls();
  if (calls == nullptr) return free(heap, block);
  const StreamView view = inspect(*calls, stream, owner);
  if (view.state == State::recordable && !block.slot->has_attachment()) [[likely]] {
    try {
      FenceLane& lane = lanes_.mine();
      FenceLane::Fence& fence = lane.record(*calls, view.stream);
      const bool was_live = heap.make_pending(block);
      lane.commit(fence, was_live ? Claim{&heap, block, nullptr} : Claim{});
      fence_deferred_waits(*calls, view.stream);
      lane.collect_if_due(*calls);
      return was_live;
    } catch (const std::exception&) {
      // The general way below can keep a block pending with no event.
    }
  }
  note_use(*calls, heap, block, view);
  return free(heap, block);
}

// An event for a whole context would end every capture in it. So these blocks gather, and one wait
// serves them all. It is made here, where the program was ready for a wait.
bool StreamOrder::free_after_all_work(heap::Heap& heap, const heap::Block& block) {
  constexpr std::size_t kBytesForAWait = std::size_t{32} << 20U;
  const driver::Api* calls = find_calls();
  if (calls == nullptr) return free(heap, block);
  const driver::ContextRef context = current_context(*calls);
  if (!block.slot->has_attachment()) [[likely]] {
    if (!deferred_.all_work().add_live_block(heap, block, context)) return false;
  } else {
    Uses& uses = attach_uses(*block.slot);
    ++uses.claims;
    Cleanup undo([&] { --uses.claims; });
    deferred_.all_work().add_claim({&heap, block, &uses}, context);
    undo.cancel();
    if (!free(heap, block)) return false;
  }
  if (deferred_.bytes() >= kBytesForAWait) deferred_.settle();
  return true;
}

void StreamOrder::fence(const driver::Api& calls, const StreamRef& stream, Wait* wait) {
  FenceLane& lane = lanes_.mine();
  lane.commit(lane.record(calls, stream), wait->claim);
  delete wait;
  lane.collect_if_due(calls);
}

void StreamOrder::fence_at_free(const driver::Api& calls, Wait* wait) noexcept {
  const StreamRef used = wait->stream;
  const auto state = used.context.handle == nullptr || os::exiting()
                         ? driver::ContextState::out_of_reach
                         : used.context.state(calls);
  if (state == driver::ContextState::gone) return end_wait(wait);
  if (state == driver::ContextState::out_of_reach) return deferred_.add(wait);
  try {
    const StreamScope scope(calls, used);
    StreamView view = inspect(calls, used.handle, used.context);
    // The handle of a per-thread stream means another stream on this thread.
    if (view.state == State::recordable && used.is_default() && view.stream.id != used.id) {
      view = inspect(calls, legacy_stream(), used.context);
    }
    if (view.state == State::recordable) return fence(calls, view.stream, wait);
    // The graph may work on the block, and so may what was queued before the capture.
    if (view.state == State::capturing) claim_for_graph(calls, used.handle, wait->claim);
  } catch (const std::exception&) {
    ++failed_records_;
  }
  deferred_.add(wait);
}

void StreamOrder::fence_deferred_waits(const driver::Api& calls, const StreamRef& stream) noexcept {
  if (!deferred_.has_waits_for_streams()) [[likely]]
    return;
  Wait* waits = deferred_.take(stream.id);
  try {
    while (waits != nullptr) {
      Wait* next = waits->next;
      fence(calls, stream, waits);
      waits = next;
    }
  } catch (const std::exception&) {
    deferred_.add(waits);
  }
}

void StreamOrder::collect(FenceLane::Tidy tidy) noexcept {
  const driver::Api* calls = calls_.load(std::memory_order_acquire);
  if (calls != nullptr) lanes_.for_each([&](FenceLane& lane) { lane.collect(*calls, tidy); });
}

void StreamOrder::collect_in_background() noexcept {
  const driver::Api* calls = calls_.load(std::memory_order_acquire);
  if (calls == nullptr) return;
  const os::Clock::time_point now = system_.now();
  lanes_.for_each([&](FenceLane& lane) { lane.collect_if_left_alone(*calls, now); });
}

void StreamOrder::finish(os::Clock::time_point deadline) {
  while (wait_for_progress(progress().retired, deadline)) {
  }
  deferred_.settle();
  collect(FenceLane::Tidy::empty_queues);
}

FenceLane::Progress StreamOrder::progress() noexcept {
  FenceLane::Progress total{.failures = failed_records_};
  const os::Clock::time_point now = system_.now();
  lanes_.for_each([&](FenceLane& lane) { lane.add_progress(total, now); });
  deferred_.add_progress(total);
  return total;
}

bool StreamOrder::wait_for_progress(std::uint64_t retired, os::Clock::time_point deadline) {
  // Polling keeps the deadline, which cuEventSynchronize would not.
  constexpr std::chrono::microseconds kLongestPause{500};
  for (std::chrono::microseconds pause{10};; pause = std::min(2 * pause, kLongestPause)) {
    collect();
    const FenceLane::Progress now = progress();
    if (os::Clock::now() >= deadline || os::exiting()) return false;
    if (now.retired > retired) return true;
    if (now.waiting == 0) return false;
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace pinledger::stream
