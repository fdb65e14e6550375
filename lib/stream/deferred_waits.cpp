#include "stream/deferred_waits.hpp"

#include <pinledger/error.hpp>

#include "base/cleanup.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "driver/owner.hpp"
#include "driver/pin_scope.hpp"
#include "driver/queued_work.hpp"
#include "os/exit.hpp"

namespace pinledger::stream {
namespace {

void move_first(Wait*& from, Wait*& to) {
  Wait* wait = std::exchange(from, from->next);
  wait->next = std::exchange(to, wait);
}

/// Releases the waits that `is_over` picks, and leaves the others in the list. Returns how many.
template <class Predicate>
std::uint64_t end_where(Wait*& waits, Predicate is_over) {
  std::uint64_t ended = 0;
  for (Wait** link = &waits; *link != nullptr;) {
    if (!is_over(**link)) {
      link = &(*link)->next;
      continue;
    }
    const std::unique_ptr<Wait> wait(std::exchange(*link, (*link)->next));
    wait->claim.release();
    ++ended;
  }
  return ended;
}

/// Waits for the work queued in contexts, once for each. False where that fails.
class Barrier {
 public:
  /// An unknown context stands for every active GPU.
  bool pass(const Wait& wait) {
    const driver::ContextRef context = wait.stream.context;
    return context.handle != nullptr ? pass(context) : pass_all_work(context);
  }

  /// On every active GPU, and in `context` if that is known.
  bool pass_all_work(driver::ContextRef context) {
    if (context.handle != nullptr && !pass(context)) return false;
    if (!every_gpu_) every_gpu_ = pass_every_gpu();
    return *every_gpu_;
  }

  /// The message of the last wait that failed, or empty.
  [[nodiscard]] const std::string& failure() const { return failure_; }

 private:
  bool pass(driver::ContextRef context) {
    const auto [entry, is_new] = passed_.try_emplace(context.id, true);
    try {
      if (is_new) driver::wait_for_queued_work(context);
    } catch (const driver::OwnerWasReset&) {
      // Its work went with it.
    } catch (const Error& error) {
      entry->second = false;
      failure_ = error.what();
    }
    return entry->second;
  }

  bool pass_every_gpu() try {
    const std::vector<int> devices = driver::active_devices();
    return std::all_of(devices.begin(), devices.end(),
                       [&](int device) { return pass(driver::Owner(device).context()); });
  } catch (const Error& error) {
    failure_ = error.what();
    return false;
  }

  std::map<driver::Id, bool> passed_;
  std::optional<bool> every_gpu_;
  std::string failure_;
};

}  // namespace

void DeferredWaits::add(Wait* waits) noexcept {
  const std::lock_guard lock(lock_);
  while (waits != nullptr) {
    bytes_ += waits->claim.block.bytes();
    move_first(waits, unsorted_);
  }
}

Wait* DeferredWaits::uncount(Wait* waits) noexcept {
  for (const Wait* wait = waits; wait != nullptr; wait = wait->next) {
    bytes_ -= wait->claim.block.bytes();
  }
  return waits;
}

Wait* DeferredWaits::take(driver::Id stream) noexcept {
  const std::lock_guard lock(lock_);
  try {
    while (unsorted_ != nullptr) move_first(unsorted_, by_stream_[unsorted_->stream.id]);
  } catch (const std::bad_alloc&) {
    // The rest are sorted next time.
  }
  const auto found = stream != 0 ? by_stream_.extract(stream) : decltype(by_stream_)::node_type();
  return found ? uncount(found.mapped()) : nullptr;
}

Wait* DeferredWaits::take_all() noexcept {
  const std::lock_guard lock(lock_);
  for (auto& [stream, waits] : by_stream_) {
    while (waits != nullptr) move_first(waits, unsorted_);
  }
  by_stream_.clear();
  return uncount(std::exchange(unsorted_, nullptr));
}

void DeferredWaits::settle() {
  if (bytes() == 0 || driver::in_host_callback()) return;
  ++threads_settling_;
  Wait* waits = take_all();
  const Cleanup keep_the_rest([&] {
    add(waits);
    --threads_settling_;
  });
  AllWorkQueues::Round round(all_work_);
  // Only now, since a context is waited for once, and that covers no later free.
  Barrier barrier;
  settled_ += round.release_after([&](auto context) { return barrier.pass_all_work(context); });
  settled_ += end_where(waits, [&](const Wait& wait) { return barrier.pass(wait); });
  if (barrier.failure().empty() || os::exiting() || failures_++ > 0) return;
  warn(concat("can't wait for the GPU's queued work, so some freed blocks stay pending: ",
              barrier.failure()));
}

void DeferredWaits::add_progress(FenceLane::Progress& total) const noexcept {
  total.waiting += threads_settling_;  // first, so that one that ends meanwhile shows in the next
  total.retired += settled_;
  total.failures += failures_;
}

}  // namespace pinledger::stream
