#include "driver/pin_scope.hpp"

#include <thread>

#include "os/exit.hpp"
#include "os/fork.hpp"
#include "os/system.hpp"
#include "pinledger/error.hpp"

/// Null unless libpinledger_preload.so is there. A pin that it served from a pool would wait for
/// the turn that its own thread has.
extern "C" [[gnu::weak, gnu::visibility("default")]] void pinledger_preload_step_aside(bool aside);

namespace pinledger::driver {
namespace {

// A pin freezes every other thread's CUDA calls, and the driver's lock is not fair. After this
// pause between two turns, those that waited have run.
constexpr std::chrono::microseconds kPauseBetweenTurns{300};

struct Turns {
  std::mutex mutex;
  std::atomic<os::Clock::time_point> last_ended;
};

/// A turn can be long in coming, so these checks follow it.
const Api& usable(const Api& calls, ContextRef owner) {
  refuse_if_exiting();
  Id id = 0;
  const Result result = calls.cuCtxGetId(owner.handle, &id);
  if (owner.state_from(result, id) == ContextState::gone) throw OwnerWasReset();
  check(result, "cuCtxGetId");
  return calls;
}

}  // namespace

void refuse_if_exiting() {
  if (os::exiting())
    throw Error(PINLEDGER_EXITING, "the process is exiting, so CUDA is not called");
}

bool in_host_callback() {
  if (os::exiting()) return true;
  const Api* calls = find_api();
  Context current = nullptr;
  return calls != nullptr && calls->cuCtxGetCurrent(&current) == kNotPermitted;
}

void refuse_in_host_callback() {
  refuse_if_exiting();
  if (in_host_callback()) fail(kNotPermitted, "cuCtxGetCurrent");
}

DriverTurn::DriverTurn(const Api& calls, Blocking blocking)
    : lock_(process_local<Turns>().mutex, std::defer_lock), relaxed_(calls) {
  if (blocking == Blocking::allowed) {
    lock_.lock();
  } else if (!lock_.try_lock()) {
    throw Error(PINLEDGER_WOULD_WAIT, "another thread is pinning or unpinning");
  }
  let_other_threads_run();
  if (pinledger_preload_step_aside != nullptr) pinledger_preload_step_aside(true);
}

void let_other_threads_run() {
  std::this_thread::sleep_until(process_local<Turns>().last_ended.load() + kPauseBetweenTurns);
}

DriverTurn::~DriverTurn() {
  if (pinledger_preload_step_aside != nullptr) pinledger_preload_step_aside(false);
  process_local<Turns>().last_ended = os::Clock::now();
}

PinScope::PinScope(ContextRef owner, Blocking blocking)
    // Checked before the turn too: a host callback must not wait for an unpin that waits for it.
    : owner_(owner),
      calls_(usable(api(), owner)),
      turn_(calls_, blocking),
      current_(usable(calls_, owner), owner.handle) {}

void PinScope::throw_if_reset() const {
  if (owner_.state(calls_) == ContextState::gone) throw OwnerWasReset();
}

}  // namespace pinledger::driver
