// A pool's life: its start, its upkeep and its end.
#include "pool/core.hpp"

#include "api/registry.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace pinledger::detail {
namespace {

constexpr std::chrono::milliseconds kSecond{1000};

}  // namespace

Core::Core(Options resolved, os::System system)
    : options_(std::move(resolved)), system_(std::move(system)) {}

void Core::require_own_process() const {
  if (!mark_.inherited()) [[likely]]
    return;
  throw Error(PINLEDGER_FORKED,
              concat("pool ", in_quotes(options_.name),
                     " belongs to the parent of this forked process. Make a new pool here"));
}

std::uint32_t Core::tag(std::string_view name, bool long_lived) {
  require_own_process();
  return tags_.intern(name, long_lived);
}

void Core::on_pressure(std::function<void(std::size_t)> callback) {
  require_own_process();
  decltype(pressure_callback_) shared;
  if (callback) shared = std::make_shared<const decltype(callback)>(std::move(callback));
  const std::lock_guard lock(callback_mutex_);
  pressure_callback_.swap(shared);
}

/// Brings back to the heap all that can be had without waiting.
void Core::tidy() {
  generations_.notice_reset();
  streams_.collect();
  if (const Generation* generation = generations_.newest()) generation->heap->drain_caches();
  generations_.sweep_lost();
  releaser_.recheck_unreleased();
}

std::size_t Core::trim(std::size_t keep_bytes) {
  require_own_process();
  streams_.deferred_waits().settle();
  tidy();
  release_leftovers_of_ended_pools();
  const std::size_t released = releaser_.trim(keep_bytes);
  if (released == 0) books_.publish();  // a release has done so
  return released;
}

void Core::unpin(void* begin) {
  if (begin == nullptr || mark_.inherited()) return;
  if (!releaser_.unpin_borrowed(address_of(begin))) {
    refuse(PINLEDGER_FOREIGN_POINTER, concat("can't unpin ", format_address(address_of(begin)),
                                             ": no range that it pinned starts there"));
  }
}

Bookkeeper& Core::fresh_books() {
  require_own_process();
  generations_.notice_reset();
  streams_.collect();
  releaser_.recheck_unreleased();
  return books_;
}

std::chrono::milliseconds Core::keep_books() {
  clock_.tick();
  const os::Clock::time_point now = os::Clock::now();
  if (now >= next_publication_) {
    next_publication_ = now + kSecond;
    threads_.for_each([](ThreadNotes& thread) { thread.sampler.relax(); });
    releaser_.recheck_unreleased();
    books_.publish();
  }
  return std::min(clock_.tick_period(),
                  std::chrono::ceil<std::chrono::milliseconds>(next_publication_ - now));
}

std::chrono::milliseconds Core::do_chores() {
  const std::lock_guard lock(chores_mutex_);
  const Generation* generation = generations_.newest();
  const std::chrono::milliseconds release_after = options_.release_after.value_or(kNever);
  if (generation != nullptr) {
    generations_.notice_reset();
    streams_.collect(stream::FenceLane::Tidy::idle_queues);
    generation->heap->drain_caches(heap::Heap::Drain::idle_since_last_time);
    generations_.sweep_lost();
    if (release_after != kNever && !ended_) releaser_.release_idle(*generation->heap);
  }
  return std::clamp(release_after / 4, std::chrono::milliseconds(10), kSecond);
}

void Core::end() noexcept {
  if (mark_.inherited()) return;
  try {
    // At exit the kernel is about to take everything back, and the chores may be stuck.
    if (!os::exiting()) {
      const std::lock_guard lock(chores_mutex_);
      const auto deadline = stream::deadline_after(options_.wait_timeout);
      while (streams_.wait_for_progress(streams_.progress().retired, deadline)) {
      }
      streams_.deferred_waits().settle();
      streams_.collect(stream::FenceLane::Tidy::empty_queues);
      tidy();
      releaser_.release_all();
    }
    report_leftovers();
    on_pressure(nullptr);
  } catch (const std::exception& error) {
    warn(error.what());
  }
  generations_.let_go_of_owner();
  books_.mark_ended();
  books_.publish();
  const std::lock_guard lock(inventory_.mutex);
  left_memory_in_use_ = !std::all_of(inventory_.holdings.begin(), inventory_.holdings.end(),
                                     std::mem_fn(&Holding::is_unreleased));
  ended_ = true;
}

void Core::release_leftovers() {
  if (!ended_ || !left_memory_in_use_ || os::exiting()) return;
  tidy();
  releaser_.release_all();
}

void Core::report_leftovers() {
  constexpr std::size_t kMostTagsNamed = 20;
  const ledger::Books books = books_.books();
  const Stats& stats = books.stats;
  const std::string pool = concat("pool ", in_quotes(options_.name), " ended with ");
  if (stats.live_blocks > 0) {
    warn(concat(pool, format_bytes(stats.live_bytes), " still live, and leaves ",
                format_bytes(stats.reserved_bytes),
                " of slabs in place. By tag: ", describe_top_tags(books, kMostTagsNamed)));
  }
  if (stats.pending_bytes > 0 && !os::exiting()) {
    warn(concat(pool, format_bytes(stats.pending_bytes),
                " still pending on a stream or a graph, and leaves those slabs in place"));
  }
}

bool Core::is_finished() {
  if (!ended_) return false;
  const std::lock_guard lock(inventory_.mutex);
  return inventory_.holdings.empty();
}

void Core::close() noexcept {
  books_.close_ledger();
  budget_.leave_group();
}

}  // namespace pinledger::detail
