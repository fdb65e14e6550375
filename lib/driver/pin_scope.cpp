#include "driver/pin_scope.hpp"

#include <thread>

#include "driver/owner.hpp"
#include "os/fork.hpp"
#include "os/memory.hpp"
#include "os/system.hpp"
#include "pinledger/error.hpp"

namespace pinledger::driver {
namespace {

// A pin freezes every other thread's CUDA calls, and the driver's lock is not fair. After this
// pause between two turns, those that waited have run.
constexpr std::chrono::microseconds kPauseBetweenTurns{300};

struct Turns {
  std::mutex mutex;
  os::Clock::time_point last_ended;
  Range spare_page;
};

/// A turn can be long in coming, so these checks follow it.
const Api& usable(const Api& calls, ContextRef owner) {
  refuse_if_exiting();
  Id id = 0;
  if (owner.state(calls) == ContextState::gone) throw OwnerWasReset();
  check(calls.cuCtxGetId(owner.handle, &id), "cuCtxGetId");
  return calls;
}

}  // namespace

void refuse_in_host_callback() {
  refuse_if_exiting();
  const Api* calls = find_api();
  if (calls == nullptr) return;
  Context current = nullptr;
  const Result result = calls->cuCtxGetCurrent(&current);
  if (result == kNotPermitted) fail(result, "cuCtxGetCurrent");
}

DriverTurn::DriverTurn(const Api& calls, Blocking blocking)
    : lock_(process_local<Turns>().mutex, std::defer_lock), relaxed_(calls) {
  if (blocking == Blocking::allowed) {
    lock_.lock();
  } else if (!lock_.try_lock()) {
    throw Error(PINLEDGER_WOULD_WAIT, "another thread is pinning or unpinning");
  }
  std::this_thread::sleep_until(process_local<Turns>().last_ended + kPauseBetweenTurns);
}

DriverTurn::~DriverTurn() { process_local<Turns>().last_ended = os::Clock::now(); }

PinScope::PinScope(ContextRef owner, Blocking blocking)
    // Checked before the turn too: a host callback must not wait for an unpin that waits for it.
    : calls_(usable(api(), owner)),
      turn_(calls_, blocking),
      current_(usable(calls_, owner), owner.handle) {}

void wait_for_queued_work(ContextRef context) {
  const PinScope scope(context);
  // One page for good, so that if an unregister fails, the next call finishes it.
  Range& page = process_local<Turns>().spare_page;
  if (page.bytes == 0) page = os::map_guarded(os::page_size(), os::Pages::small_private);
  const auto result = scope->cuMemHostRegister(page.pointer(), page.bytes, kPortableAndMapped);
  if (result != kAlreadyRegistered) check(result, "cuMemHostRegister");
  check(scope->cuMemHostUnregister(page.pointer()), "cuMemHostUnregister");
}

}  // namespace pinledger::driver
