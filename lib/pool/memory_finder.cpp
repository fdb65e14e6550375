#include "pool/memory_finder.hpp"

#include "base/cleanup.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "driver/idle_probe.hpp"
#include "os/memory.hpp"
#include "pool/messages.hpp"
#include "slabs/recheck.hpp"

namespace pinledger::detail {
namespace {

using slabs::Generation;

thread_local bool in_pressure_callback = false;

}  // namespace

void* MemoryFinder::allocate(const heap::Request& request, Blocking blocking) {
  const auto attempt = [&](const Generation& generation, const backing::Kind& kind) -> Outcome {
    heap::Heap& heap = *generation.heap;
    streams_.collect();
    slabs_.table.sweep_lost();
    if (void* block = heap.allocate(request)) return {true, block};

    // Before it grows, the pool gets back what may be keeping whole slabs in use.
    if (blocking == Blocking::allowed) limit_deferred_waits();
    using enum heap::Heap::Drain;
    heap.drain_caches(request.is_small() && !generation.is_out_of_reach() ? before_growth : all);
    if (void* block = heap.allocate(request)) return {true, block};
    if (blocking == Blocking::allowed) {
      if (void* block = wait_for_pending(heap, request)) return {true, block};
    }
    return grow_or_mix(generation, kind, request, blocking);
  };
  return find_memory({"allocate", request.bytes, request.stamp.tag, blocking},
                     backing::kind_of(settings_.backing).traits.size_for(request.cut().bytes),
                     attempt);
}

/// A program that runs ahead of the GPU asks for new blocks while the copies from its old ones are
/// still queued, and the pool would come to hold both. So when many blocks are pending, a request
/// waits for one, though no longer than it would take to pin them all again. Null if none came.
void* MemoryFinder::wait_for_pending(heap::Heap& heap, const heap::Request& request) {
  using std::chrono::milliseconds;
  constexpr std::size_t kPinnedInAMillisecond = 2_MiB;
  constexpr milliseconds kLongestWait{1000};
  // A few pending blocks are how a program overlaps its work with the GPU's.
  const heap::Cut cut = request.cut();
  const std::size_t many = std::max<std::size_t>(64_MiB, 4 * cut.bytes);
  const auto pending = [&] {
    return std::min<std::size_t>(heap.usage().pending, heap.ranges().used_bytes(cut.band));
  };

  const os::Clock::time_point start = os::Clock::now();
  if (start < next_wait_for_pending_.load() || streams_.progress().waiting == 0) return nullptr;
  const std::size_t at_first = pending();
  if (at_first < many || driver::in_host_callback()) return nullptr;
  const milliseconds patience = std::min(
      {milliseconds(at_first / kPinnedInAMillisecond), kLongestWait, settings_.wait_timeout});
  std::uint64_t retired = streams_.progress().retired;
  while (pending() >= many && streams_.wait_for_progress(retired, start + patience)) {
    retired = streams_.progress().retired;
    if (void* block = heap.allocate(request)) return block;
    heap.drain_caches();
    if (void* block = heap.allocate(request)) return block;
  }
  // The GPU may be waiting for this very thread, so waits that fail get a tenth of the time at
  // most.
  if (os::Clock::now() >= start + patience) next_wait_for_pending_ = start + 10 * patience;
  return nullptr;
}

/// If the pool can't grow, blocks of unlike sizes share a slab rather than fail.
slabs::Outcome MemoryFinder::grow_or_mix(const Generation& generation, const backing::Kind& kind,
                                         const heap::Request& request, Blocking blocking) {
  heap::Heap& heap = *generation.heap;
  Outcome outcome;
  try {
    outcome = slabs_.grower.grow(generation, kind, request, blocking);
  } catch (const Error&) {
    if (void* block = heap.allocate(request, heap::Reach::anywhere)) return {true, block};
    throw;
  }
  void* block = outcome.shortage ? heap.allocate(request, heap::Reach::anywhere) : nullptr;
  if (block == nullptr) return outcome;
  // So that the next such request does not come all this way to be refused again.
  if (outcome.shortage->status != PINLEDGER_WOULD_WAIT) heap.ranges().suspend_bands();
  return {true, block};
}

void MemoryFinder::reserve(std::size_t bytes, std::size_t largest_block) {
  const slabs::Reservation reservation(bytes, largest_block);
  find_memory({"reserve", bytes},
              backing::kind_of(settings_.backing).traits.size_for(reservation.bytes()),
              [&](const Generation& generation, const backing::Kind& kind) {
                return slabs_.grower.reserve(generation, kind, reservation);
              });
}

std::size_t MemoryFinder::pin(Range range, heap::Stamp stamp, const backing::RegionPin* region) {
  std::size_t pinned_in = 0;
  find_memory({"pin", range.bytes, stamp.tag}, os::whole_pages(range).bytes,
              [&](const Generation& generation, const backing::Kind& kind) {
                pinned_in = generation.number;
                return slabs_.grower.borrow(generation, kind, range, stamp, region);
              });
  return pinned_in;
}

void MemoryFinder::prepare_for_pin(std::size_t bytes, std::uint32_t tag) {
  find_memory({"pin", bytes, tag}, bytes,
              [](const Generation& generation, const backing::Kind& /*kind*/) {
                generation.refuse_in_host_callback();
                return Outcome{.done = true};
              });
}

void MemoryFinder::tidy() {
  slabs_.generations.notice_reset();
  streams_.collect();
  if (const Generation* generation = slabs_.generations.newest()) generation->heap->drain_caches();
  slabs_.table.sweep_lost();
  slabs::recheck_unreleased(slabs_.table, slabs_.system);
}

void MemoryFinder::limit_deferred_waits() {
  // To get these blocks back means waiting for all queued work, which only this much is worth.
  constexpr std::size_t kMostDeferredBytes = 128_MiB;
  if (streams_.deferred_waits().bytes() <= kMostDeferredBytes || driver::in_host_callback()) return;
  // Programs whose kernels wait for later launches are told to set either of these.
  const bool must_not_wait =
      settings_.on_busy_gpu == OnBusyGpu::grow || settings_.max_spare == kUnlimited;
  // A program that never counts as idle must not fill its whole budget with such blocks.
  const bool is_last_resort = streams_.deferred_waits().bytes() > 8 * kMostDeferredBytes;
  const driver::IdleWait wait{.even_with_peers = true, .is_last_resort = is_last_resort};
  if (must_not_wait && !driver::gpus_become_idle(wait)) return;
  streams_.deferred_waits().settle();
}

/// False if there were none, or it may not wait for them.
bool MemoryFinder::settle_deferred_waits() {
  if (streams_.deferred_waits().bytes() == 0 || driver::in_host_callback()) return false;
  if (settings_.on_busy_gpu == OnBusyGpu::grow &&
      !driver::gpus_become_idle(driver::IdleWait::last_resort(settings_.wait_timeout))) {
    return false;
  }
  streams_.deferred_waits().settle();
  return true;
}

void* MemoryFinder::find_memory(const Purpose& purpose, std::size_t least_bytes,
                                const Attempt& attempt) {
  Outcome outcome{.shortage = slabs_.budget.rules_out(least_bytes)};
  try {
    if (!outcome.shortage) outcome = relieve(purpose, attempt);
  } catch (const Error& error) {
    const Status status = error.status();
    if (status != PINLEDGER_NO_DRIVER && status != PINLEDGER_DRIVER_ERROR &&
        status != PINLEDGER_WOULD_WAIT)
      throw;
    outcome.shortage = {status, error.what(), std::nullopt};
  }
  if (const auto warning = slabs_.budget.take_warning()) {
    warn(concat("pool ", in_quotes(settings_.name), ": memory is running low: ", *warning,
                ". Top tags: ", describe_top_tags(books_.books())));
  }
  if (outcome.shortage) fail(purpose, *outcome.shortage);
  return outcome.block;
}

void MemoryFinder::fail(const Purpose& purpose, const slabs::Shortage& shortage) {
  std::string text = concat("pool ", in_quotes(settings_.name), " can't ", purpose.verb, " ",
                            format_bytes(purpose.bytes));
  if (purpose.blocking == Blocking::never && slabs::is_shortage(shortage.status)) {
    census_.count_decline();
    throw Error(shortage.status, concat(text, " now: ", shortage.cause));
  }
  census_.count_error(shortage.status);
  books_.publish();  // the program may be about to die of this
  const ledger::Books books = books_.books();
  if (purpose.tag != 0) text += " for tag " + in_quotes(books.tags.at(purpose.tag).name.view());
  text += concat(": ", shortage.cause, describe_holdings(books, slabs_));
  if (settings_.on_busy_gpu == OnBusyGpu::grow && slabs::is_shortage(shortage.status) &&
      driver::gpus_were_busy()) {
    text +=
        ". The GPU stayed busy for all of wait_timeout, so nothing was released. Set "
        "on_busy_gpu=wait to wait for it without a limit";
  }
  throw Error(shortage.status, text);
}

slabs::Outcome MemoryFinder::try_until_decided(const Attempt& attempt, Blocking blocking,
                                               const backing::Kind* kind) {
  while (true) {
    try {
      const Generation& generation = slabs_.generations.obtain(blocking);
      Outcome outcome = attempt(generation, kind != nullptr ? *kind : *generation.kind);
      if (outcome.done || outcome.shortage) return outcome;
    } catch (const driver::OwnerWasReset&) {
      // The next round takes the new owner.
    }
  }
}

slabs::Outcome MemoryFinder::relieve(const Purpose& purpose, const Attempt& attempt) {
  const bool waits = purpose.blocking == Blocking::allowed;
  std::uint64_t retired = 0;
  Outcome outcome;
  const auto succeeds = [&] {
    retired = streams_.progress().retired;
    outcome = try_until_decided(attempt, purpose.blocking);
    return !outcome.shortage;
  };
  const auto succeeds_after_tidying = [&] {
    tidy();
    if (succeeds() || !waits) return !outcome.shortage;
    if (settle_deferred_waits()) {
      tidy();
      if (succeeds()) return true;
    }
    return slabs_.releaser.release_for(*outcome.shortage) > 0 && succeeds();
  };

  if (succeeds() || succeeds_after_tidying()) return outcome;
  if (waits) {
    if (call_pressure_callback(purpose.bytes) && succeeds_after_tidying()) return outcome;
    const auto deadline = stream::deadline_after(settings_.wait_timeout);
    while (streams_.wait_for_progress(retired, deadline)) {
      if (succeeds_after_tidying()) return outcome;
    }
    // Other threads may have refilled their caches from what we drained, or been unpinning.
    if (succeeds_after_tidying()) return outcome;
  }
  return fall_back(*outcome.shortage, attempt, purpose.blocking);
}

slabs::Outcome MemoryFinder::fall_back(const slabs::Shortage& shortage, const Attempt& attempt,
                                       Blocking blocking) {
  if (shortage.status != PINLEDGER_PIN_REFUSED || settings_.fallback == Fallback::none) {
    return {.shortage = shortage};
  }
  Outcome outcome = try_until_decided(attempt, blocking, &backing::pageable());
  if (!outcome.shortage && !warned_of_fallback_.exchange(true)) {
    warn(concat("pool ", in_quotes(settings_.name),
                " falls back to pageable memory: ", shortage.cause));
  }
  return outcome;
}

void MemoryFinder::on_pressure(std::function<void(std::size_t)> callback) {
  decltype(pressure_callback_) shared;
  if (callback) shared = std::make_shared<const decltype(callback)>(std::move(callback));
  const std::lock_guard lock(callback_mutex_);
  pressure_callback_.swap(shared);
}

bool MemoryFinder::call_pressure_callback(std::size_t bytes) {
  std::unique_lock lock(callback_mutex_);
  const auto callback = pressure_callback_;
  lock.unlock();
  // A callback that allocates must not be called again for that.
  if (!callback || std::exchange(in_pressure_callback, true)) return false;
  const Cleanup leave([] { in_pressure_callback = false; });
  (*callback)(bytes);
  return true;
}

}  // namespace pinledger::detail
