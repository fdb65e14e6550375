// The stand-in driver's state. One lock guards all of it.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "driver/api.hpp"
#include "test_driver/control.hpp"

// NOLINTBEGIN(readability-identifier-naming): CUDA's names for the handles
struct CUctx_st {
  int device = 0;
  unsigned long long id = 0;  // 0 while it is inactive
  int retains = 0;
};

struct CUmemPoolHandle_st {};

struct CUuserObject_st {
  std::shared_ptr<void> reference;
};

struct CUgraph_st {
  unsigned long long number = 0;
  std::vector<std::function<void()>> work;
  std::vector<std::shared_ptr<void>> user_objects;
};

struct CUstream_st {
  struct Step {
    std::function<bool()> run;  // false while it must wait
    std::function<void()> host_function;
  };

  CUctx_st* context = nullptr;
  unsigned long long id = 0;
  bool blocking = false;  // ordered with the legacy stream
  bool legacy = false;
  bool green = false;
  bool destroyed = false;
  bool in_host_function = false;
  bool failed = false;
  std::deque<Step> steps;
  std::uint64_t queued = 0;
  std::uint64_t finished = 0;

  int capture_status = 0;
  std::uint64_t capture_id = 0;
  std::unique_ptr<CUgraph_st> graph;
};

struct CUevent_st {
  CUctx_st* context = nullptr;
  CUstream_st* stream = nullptr;
  std::uint64_t position = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace test_driver {

using namespace pinledger::driver;

inline constexpr Result kInvalidDevice = 101;
inline constexpr Result kInvalidHandle = 400;
inline constexpr Result kIllegalAddress = 700;
inline constexpr Result kCaptureUnsupported = 900;
inline constexpr Result kCaptureInvalidated = 901;
inline constexpr int kMostGpus = 8;

struct Pin {
  enum class Kind { allocated, registered, virtual_memory };
  Kind kind = Kind::allocated;
  std::size_t bytes = 0;
  CUctx_st* context = nullptr;
  Id id = 0;
  std::set<int> access{};                  // NOLINT(readability-redundant-member-init)
  std::shared_ptr<void> page_reference{};  // NOLINT(readability-redundant-member-init)
  std::size_t asked_bytes = bytes;
  unsigned flags = kPortableAndMapped;
};

struct State {
  std::mutex mutex;
  Settings settings;
  Counts counts;
  int initialized_in = 0;  // a pid
  bool calls_forbidden = false;
  bool unpin_is_waiting = false;

  struct Failure {
    std::string name;
    Result result;
    unsigned skip;
  };
  std::optional<Failure> failure;

  std::array<CUctx_st, kMostGpus> contexts;
  std::list<CUctx_st> created_contexts;
  std::set<int> gpus_used;
  Id last_id = 0;
  std::list<CUstream_st> streams;  // destroyed ones stay, to catch their use
  std::map<std::pair<Id, std::uint64_t>, CUstream_st*> default_streams;  // by context and thread
  std::map<Event, std::unique_ptr<CUevent_st>> events;

  std::map<std::uintptr_t, Pin> pins;
  std::multimap<std::uintptr_t, Pin> kept;
  std::multimap<std::size_t, void*> addresses_to_reuse;
  std::uint64_t pages_acquired = 0;
  std::uint64_t pages_released = 0;
};

/// It has no destructor, so it still works in those of other thread-local objects.
struct ThreadState {
  std::array<Context, 16> contexts{};  // the current one is at `depth`; the first is always null
  std::size_t depth = 0;
  int capture_mode = 0;
  bool in_call = false;
  bool in_host_function = false;
  std::uint64_t number = 0;
};

State& state();
ThreadState& this_thread();
using Lock = std::unique_lock<std::mutex>;

/// Ends the process, for what would be undefined in the real driver.
[[noreturn]] void misuse(const char* what);

/// The checks that every call starts with.
Result enter(const char* name);

/// Null, with the reason in `result`, unless a living context is current.
Context current_context(Result& result);

/// Runs all the work that can run.
void advance(Lock& lock);
void wait_for_work(Lock& lock, const std::function<bool(const CUstream_st&)>& on);

/// A pin, an unpin or a query. Unless the thread is in relaxed mode, it ends every capture.
Result unsafe_during_capture();

/// The mappings by which a process with a context is known from outside. They are made once.
void map_driver_files();
void drop_memory_of(Context context);
void drop_streams_of(Context context);
void show_end_of(Context context);
void let_go_of_kept_memory();
void drop_all_memory();

/// The pin that the driver knows that address by, with its start. Null if there is none.
const std::pair<const std::uintptr_t, Pin>* find_pin(std::uintptr_t address);

/// False if a copy would cross the end of a registration.
bool is_copyable(const void* address, std::size_t bytes);

std::map<std::string, void*>& calls();

/// Shows a call to the observer, if there is one, on its way in and out.
class Observed {
 public:
  template <class... Arguments>
  explicit Observed(const char* name, Arguments... arguments)
      : name_(name),
        parameters_{(std::uint64_t)arguments...} {  // NOLINT(google-readability-casting)
    show(nullptr);
  }
  ~Observed() { show(&result); }
  Observed(const Observed&) = delete;
  Observed& operator=(const Observed&) = delete;

  Result result = kSuccess;

 private:
  void show(Result* outcome);

  const char* name_;
  std::array<std::uint64_t, 8> parameters_;  // as in a struct, for the calls that are watched
  std::uint64_t scratch_ = 0;
};

/// Wraps `Body`, which takes the lock and then the call's arguments, and lists it under `name`.
template <auto Body>
struct Call;

template <class... Arguments, Result (*Body)(Lock&, Arguments...)>
struct Call<Body> {
  static inline const char* name = nullptr;

  static Result invoke(Arguments... arguments) {
    Observed observed(name, arguments...);
    Lock lock(state().mutex);
    observed.result = enter(name);
    if (observed.result == kSuccess) observed.result = Body(lock, arguments...);
    return observed.result;
  }
  static bool list(const char* as) noexcept {
    name = as;
    return calls().emplace(as, reinterpret_cast<void*>(&invoke)).second;
  }
};

#define TEST_DRIVER_CALL(name, ...)                                    \
  Result name([[maybe_unused]] Lock& lock, __VA_ARGS__);               \
  [[maybe_unused]] const bool name##_listed = Call<name>::list(#name); \
  Result name([[maybe_unused]] Lock& lock, __VA_ARGS__)

}  // namespace test_driver
