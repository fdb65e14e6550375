#include "slab/pin_scope.hpp"

#include <thread>

#include "os/fork.hpp"
#include "os/memory.hpp"
#include "os/system.hpp"
#include "pinledger/error.hpp"
#include "slab/owner.hpp"

namespace pinledger::slab {
namespace {

// A pin freezes every other thread's CUDA calls, and the driver's lock is not fair. After this
// pause between two turns, those that waited have run.
constexpr std::chrono::microseconds kPauseBetweenTurns{300};

struct Turns {
  std::mutex mutex;
  os::Clock::time_point last_ended;
  os::Range spare_page;
};

/// A turn can be long in coming, so these checks follow it.
const driver::Api& usable(const driver::Api& calls, driver::ContextRef owner) {
  refuse_if_exiting();
  driver::Id id = 0;
  if (owner.state(calls) == driver::ContextState::gone) throw OwnerWasReset();
  driver::check(calls.cuCtxGetId(owner.handle, &id), "cuCtxGetId");
  return calls;
}

}  // namespace

void refuse_in_host_callback() {
  refuse_if_exiting();
  const driver::Api* calls = driver::find_api();
  if (calls == nullptr) return;
  driver::Context current = nullptr;
  const driver::Result result = calls->cuCtxGetCurrent(&current);
  if (result == driver::kNotPermitted) driver::fail(result, "cuCtxGetCurrent");
}

DriverTurn::DriverTurn(const driver::Api& calls, Patience patience)
    : lock_(os::process_local<Turns>().mutex, std::defer_lock), relaxed_(calls) {
  if (patience == Patience::waits) {
    lock_.lock();
  } else if (!lock_.try_lock()) {
    throw Error(PINLEDGER_WOULD_WAIT, "another thread is pinning or unpinning");
  }
  std::this_thread::sleep_until(os::process_local<Turns>().last_ended + kPauseBetweenTurns);
}

DriverTurn::~DriverTurn() { os::process_local<Turns>().last_ended = os::Clock::now(); }

PinScope::PinScope(driver::ContextRef owner, Patience patience)
    // Checked before the turn too: a host callback must not wait for an unpin that waits for it.
    : calls_(usable(driver::api(), owner)),
      turn_(calls_, patience),
      current_(usable(calls_, owner), owner.handle) {}

void wait_for_queued_work(driver::ContextRef context) {
  const PinScope scope(context);
  // One page for good, so that if an unregister fails, the next call finishes it.
  os::Range& page = os::process_local<Turns>().spare_page;
  if (page.bytes == 0) page = os::map_guarded(os::page_size(), os::Pages::small_private);
  const auto result =
      scope->cuMemHostRegister(page.pointer(), page.bytes, driver::kPortableAndMapped);
  if (result != driver::kAlreadyRegistered) driver::check(result, "cuMemHostRegister");
  driver::check(scope->cuMemHostUnregister(page.pointer()), "cuMemHostUnregister");
}

}  // namespace pinledger::slab
