#include "driver/queued_work.hpp"

#include <latch>
#include <map>
#include <optional>
#include <thread>

#include <pinledger/error.hpp>

#include "base/cleanup.hpp"
#include "base/process_local.hpp"
#include "driver/pin_scope.hpp"
#include "os/memory.hpp"
#include "os/system.hpp"
#include "os/worker.hpp"

namespace pinledger::driver {
namespace {

/// Only the thread that has the turn at the driver uses this.
struct Shortcut {
  Range page;
  std::map<Id, bool> waits_in_context;
};

/// For an unpin of memory that is on no books, where a failure would leak it unseen.
template <class Call>
Result try_twice(Call call) {
  return call() == kSuccess ? kSuccess : call();
}

/// Pins the page, calls `between`, and unpins it. False if the driver fails either call.
template <class Between>
bool pin_and_unpin(const PinScope& scope, Range page, Between between) {
  const Result result = scope->cuMemHostRegister(page.pointer(), page.bytes, kPortableAndMapped);
  if (result != kSuccess && result != kAlreadyRegistered) return false;
  const auto unpin = [&] { return scope->cuMemHostUnregister(page.pointer()); };
  Cleanup undo(unpin);
  between();
  undo.cancel();
  return try_twice(unpin) == kSuccess;
}

/// Holds `stream` until `*flag` reaches `round`, which another thread sees to after a while. True
/// if the unpin returned only after that. Absent if the driver failed.
std::optional<bool> unpin_waits_once(const PinScope& scope, Range page, Stream stream,
                                     std::uint32_t* flag, std::uint32_t round) {
  constexpr std::chrono::milliseconds kLongestExtraHold{50};
  os::Clock::duration hold{};
  std::latch stream_is_held(1);
  std::jthread opener;
  {
    const os::SignalsBlocked blocked;
    opener = std::jthread([&] {
      stream_is_held.wait();
      std::this_thread::sleep_for(hold);
      std::atomic_ref(*flag).store(round);
    });
  }
  Cleanup open_anyway([&] { stream_is_held.count_down(); });
  const os::Clock::time_point start = os::Clock::now();
  Result held = kSuccess;
  const bool unpinned = pin_and_unpin(scope, page, [&] {
    // Far longer than the pin took, so that an unpin which is merely slow does not pass.
    hold = std::chrono::milliseconds(1U << round) +
           std::min<os::Clock::duration>(8 * (os::Clock::now() - start), kLongestExtraHold);
    held = scope->cuStreamWaitValue32(stream, address_of(flag), round, kWaitUntilAtLeast);
    open_anyway.cancel();
    stream_is_held.count_down();
  });
  if (held == kNotSupported) return false;
  if (!unpinned || held != kSuccess) return std::nullopt;
  return std::atomic_ref(*flag).load() == round;
}

/// Absent if the trial could not be made this time.
std::optional<bool> unpin_waits(const PinScope& scope, Range page) {
  constexpr std::uint32_t kRounds = 3;  // one could pass because this thread lost its CPU
  void* memory = nullptr;
  if (scope->cuMemHostAlloc(&memory, sizeof(std::uint32_t), kPortableAndMapped) != kSuccess) {
    return std::nullopt;
  }
  const Cleanup free_flag([&] { try_twice([&] { return scope->cuMemFreeHost(memory); }); });
  auto* flag = new (memory) std::uint32_t{0};
  Stream stream = nullptr;
  if (scope->cuStreamCreate(&stream, kNonBlockingStream) != kSuccess) return std::nullopt;
  const Cleanup end_stream([&] {
    scope->cuStreamSynchronize(stream);
    scope->cuStreamDestroy(stream);
  });
  try {
    for (std::uint32_t round = 1; round <= kRounds; ++round) {
      const auto waited = unpin_waits_once(scope, page, stream, flag, round);
      if (waited != true) return waited;
    }
  } catch (const std::system_error&) {
    return std::nullopt;  // no thread could be started
  }
  return true;
}

bool wait_by_unpinning(ContextRef context) {
  const PinScope scope(context);
  auto& [page, waits_in_context] = process_local<Shortcut>();
  if (page.bytes == 0) page = os::map_guarded(os::page_size(), os::Pages::small_private);
  const auto known = waits_in_context.find(context.id);
  if (known != waits_in_context.end() && !known->second) return false;
  // Under confidential computing, for one, nothing can be registered.
  if (!pin_and_unpin(scope, page, [] {})) return false;
  if (known != waits_in_context.end()) return true;
  const std::optional<bool> waits = unpin_waits(scope, page);
  if (waits) waits_in_context[context.id] = *waits;
  return waits.value_or(false);
}

}  // namespace

void wait_for_queued_work(ContextRef context) {
  if (wait_by_unpinning(context)) return;
  const Api& calls = api();
  const CurrentContext current(calls, context.handle);
  const Result result = calls.cuCtxSynchronize();
  if (result != kSuccess && context.state(calls) == ContextState::gone) throw OwnerWasReset();
  check(result, "cuCtxSynchronize");
}

}  // namespace pinledger::driver
