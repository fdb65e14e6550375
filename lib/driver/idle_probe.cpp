// An event that is recorded for a whole context passes when all the work before it has ended.
#include "driver/idle_probe.hpp"

#include <thread>

#include <pinledger/error.hpp>
#include <pinledger/options.hpp>

#include "base/cleanup.hpp"
#include "base/log.hpp"
#include "base/process_local.hpp"
#include "base/text.hpp"
#include "driver/graph_count.hpp"
#include "driver/owner.hpp"
#include "os/system.hpp"
#include "os/workload.hpp"

namespace pinledger::driver {
namespace {

/// The event of an idle GPU passes at once. During a longer wait, more work may have come.
constexpr std::chrono::microseconds kLongestIdleLook{200};

/// One event for each active GPU. There is one look at a time in the process, so that a GPU which
/// stays busy does not pile them up.
class Look {
 public:
  enum class Answer { idle, busy, unsafe_to_look };

  /// Only a look that this very call started can answer `idle`.
  Answer poll(const Api& calls, const IdleWait& wait) {
    // The holder may be frozen by an unpin, which means that the GPU is busy.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return Answer::busy;
    const auto drop_passed = [&] {
      std::erase_if(events_, [&](const ContextEvent& event) { return has_passed(calls, event); });
      return events_.empty();
    };
    if (!drop_passed()) return Answer::busy;
    if (!wait.is_last_resort && may_have_made_a_graph(calls)) return Answer::unsafe_to_look;
    start(calls);
    const os::Clock::time_point recorded = os::Clock::now();
    while (!drop_passed()) {
      if (os::Clock::now() >= recorded + kLongestIdleLook) return Answer::busy;
    }
    return Answer::idle;
  }

  [[nodiscard]] os::Clock::time_point started() const { return started_; }

 private:
  struct ContextEvent {
    ContextRef context;
    Event event = nullptr;
  };

  void start(const Api& calls) {
    started_ = os::Clock::now();
    const std::vector<int> devices = active_devices();
    events_.reserve(devices.size());
    for (const int device : devices) {
      ContextRef context;
      check(calls.cuDevicePrimaryCtxRetain(&context.handle, device), "cuDevicePrimaryCtxRetain");
      const Cleanup release([&] { calls.cuDevicePrimaryCtxRelease(device); });
      check(calls.cuCtxGetId(context.handle, &context.id), "cuCtxGetId");
      const CurrentContext current(calls, context.handle);
      Event event = nullptr;
      check(calls.cuEventCreate(&event, kEventWithoutTiming), "cuEventCreate");
      events_.push_back({context, event});
      check(calls.cuCtxRecordEvent(context.handle, event), "cuCtxRecordEvent");
    }
  }

  /// Destroys the event if so. A context that is gone or has failed runs nothing more.
  static bool has_passed(const Api& calls, const ContextEvent& event) {
    if (event.context.state(calls) != ContextState::intact) return true;
    if (calls.cuEventQuery(event.event) == kNotReady) return false;
    calls.cuEventDestroy(event.event);
    return true;
  }

  std::mutex mutex_;
  std::vector<ContextEvent> events_;
  std::atomic<os::Clock::time_point> started_;
};

struct ProbeWarning {
  std::atomic<bool> given{false};
};

thread_local bool last_call_saw_work = false;

bool look_until_idle(const Api& calls, const IdleWait& wait) {
  constexpr std::chrono::microseconds kPause{50};
  let_other_threads_run();  // or the work that they are about to queue would be missed
  Look& look = process_local<Look>();
  const os::Clock::time_point start = os::Clock::now();
  while (true) {
    const Look::Answer answer = look.poll(calls, wait);
    if (answer != Look::Answer::busy) return answer == Look::Answer::idle;
    last_call_saw_work = wait.timeout != kNever &&
                         os::Clock::now() >= std::min(start, look.started()) + wait.timeout;
    if (last_call_saw_work) return false;
    std::this_thread::sleep_for(kPause);
  }
}

}  // namespace

bool gpus_become_idle(IdleWait wait) try {
  last_call_saw_work = false;
  const Api& calls = api();
  if (calls.cuCtxRecordEvent == nullptr) return wait.is_last_resort;
  if (!wait.even_with_peers && (os::is_one_of_several_ranks() || active_devices().size() > 1)) {
    return false;
  }
  const RelaxedCapture relaxed(calls);
  return look_until_idle(calls, wait);
} catch (const Error& error) {
  if (!process_local<ProbeWarning>().given.exchange(true)) {
    warn(concat("can't tell whether the GPU is idle, so an allocation released no slab: ",
                error.what(), ". Call trim() when it is idle, or set on_busy_gpu=wait"));
  }
  return false;
}

bool gpus_were_busy() noexcept { return last_call_saw_work; }

}  // namespace pinledger::driver
