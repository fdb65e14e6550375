// The driver has no call that asks whether a GPU is idle. Its synchronising calls end graph
// captures, and its frees freeze other threads while they wait. Unloading a module waits for all
// queued work and does neither, so a thread of ours unloads one, and the caller times that thread.
#include "driver/idle_probe.hpp"

#include <future>
#include <thread>

#include <pinledger/error.hpp>
#include <pinledger/options.hpp>

#include "base/cleanup.hpp"
#include "base/log.hpp"
#include "base/process_local.hpp"
#include "base/text.hpp"
#include "driver/owner.hpp"
#include "os/system.hpp"
#include "os/worker.hpp"

namespace pinledger::driver {
namespace {

constexpr const char* kEmptyKernel =
    ".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry pinledger_probe() { ret; }\n";

/// An unload takes 15 microseconds on an idle GPU. During a longer one, more work may have come.
constexpr std::chrono::milliseconds kLongestIdleUnload{1};

struct Probe {
  os::Clock::time_point started;
  std::shared_future<os::Clock::duration> waited;
};

struct Probes {
  std::mutex mutex;
  Probe latest;
  std::atomic<bool> warned{false};
};

thread_local bool last_call_saw_work = false;

os::Clock::duration time_an_unload(const Api& calls, int device) {
  Context context = nullptr;
  check(calls.cuDevicePrimaryCtxRetain(&context, device), "cuDevicePrimaryCtxRetain");
  const Cleanup release([&] { calls.cuDevicePrimaryCtxRelease(device); });
  const CurrentContext current(calls, context);
  Module module = nullptr;
  check(calls.cuModuleLoadData(&module, kEmptyKernel), "cuModuleLoadData");
  const os::Clock::time_point start = os::Clock::now();
  check(calls.cuModuleUnload(module), "cuModuleUnload");
  return os::Clock::now() - start;
}

os::Clock::duration time_every_gpu() {
  const Api& calls = api();
  const RelaxedCapture relaxed(calls);
  os::Clock::duration total{};
  for (const int device : active_devices()) total += time_an_unload(calls, device);
  return total;
}

/// The probe that is still running, or else a new one.
Probe running_probe() {
  auto& probes = process_local<Probes>();
  const std::lock_guard lock(probes.mutex);
  const auto& waited = probes.latest.waited;
  if (!waited.valid() || waited.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    std::packaged_task<os::Clock::duration()> task(time_every_gpu);
    Probe probe{os::Clock::now(), task.get_future()};
    const os::SignalsBlocked blocked;
    std::thread(std::move(task)).detach();  // it may wait for as long as the program's kernels do
    probes.latest = std::move(probe);
  }
  return probes.latest;
}

void warn_once(std::string_view cause) {
  if (process_local<Probes>().warned.exchange(true)) return;
  warn(concat("can't tell whether the GPU is idle, so allocations release no slab: ", cause,
              ". Call trim() when it is idle, or set on_busy_gpu=wait"));
}

bool probe_until_idle(std::chrono::milliseconds timeout) {
  let_other_threads_run();  // or the work that they are about to queue would be missed
  const os::Clock::time_point start = os::Clock::now();
  while (true) {
    const Probe probe = running_probe();
    const auto deadline =
        timeout == kNever ? os::Clock::time_point::max() : std::min(start, probe.started) + timeout;
    if (probe.waited.wait_until(deadline) != std::future_status::ready) return false;
    if (probe.waited.get() <= kLongestIdleUnload) return true;
    if (timeout != kNever && os::Clock::now() >= start + timeout) return false;
  }
}

}  // namespace

bool gpus_become_idle(std::chrono::milliseconds timeout) try {
  last_call_saw_work = false;
  last_call_saw_work = !probe_until_idle(timeout);
  return !last_call_saw_work;
} catch (const std::runtime_error& error) {
  warn_once(error.what());
  return false;
}

bool gpus_were_busy() noexcept { return last_call_saw_work; }

}  // namespace pinledger::driver
