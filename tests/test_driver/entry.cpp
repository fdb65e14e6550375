// The exported functions, and what every call goes through.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "preload/entry_points.hpp"
#include "test_driver/state.hpp"

namespace test_driver {
namespace {

std::atomic<Observer> observer{nullptr};

void load_injection() {
  const char* path = ::secure_getenv("CUDA_INJECTION64_PATH");
  void* library = path != nullptr ? ::dlopen(path, RTLD_NOW) : nullptr;
  if (library != nullptr) reinterpret_cast<int (*)()>(::dlsym(library, "InitializeInjection"))();
}

Settings settings_from_environment() {
  Settings settings;
  if (const char* text = ::secure_getenv("TEST_DRIVER_KEEP")) settings.keep = Keep{std::stoi(text)};
  return settings;
}

class Controller final : public Control {
 public:
  void restart() override {
    State& s = state();
    const Lock lock(s.mutex);
    s.settings = settings_from_environment();
    for (CUctx_st& context : s.contexts) {
      drop_streams_of(&context);
      context = {};
    }
    drop_all_memory();
    s.gpus_used.clear();
    s.failure.reset();
    s.counts = {};
    s.initialized_in = 0;
    this_thread() = {};
  }

  Settings& settings() override { return state().settings; }

  Counts counts() override {
    const Lock lock(state().mutex);
    state().counts.events = state().events.size();
    return state().counts;
  }

  void let_go_of_kept_memory() override {
    const Lock lock(state().mutex);
    test_driver::let_go_of_kept_memory();
  }

  void fail_call(const std::string& name, int result, unsigned skip) override {
    const Lock lock(state().mutex);
    state().failure = {name, result, skip};
  }

  bool cancel_failure() override {
    const Lock lock(state().mutex);
    return std::exchange(state().failure, std::nullopt).has_value();
  }

  void fail_stream(void* stream) override {
    const Lock lock(state().mutex);
    static_cast<CUstream_st*>(stream)->failed = true;
  }

  void make_green(void* stream) override {
    const Lock lock(state().mutex);
    static_cast<CUstream_st*>(stream)->green = true;
  }

  bool has_access(const void* address, int device) override {
    const Lock lock(state().mutex);
    const auto pin = state().pins.upper_bound(reinterpret_cast<std::uintptr_t>(address));
    return pin != state().pins.begin() && std::prev(pin)->second.access.contains(device);
  }

  bool is_in_call() override { return this_thread().in_call; }
  void forbid_calls() override {
    const Lock lock(state().mutex);
    state().calls_forbidden = true;
  }
};

Result error_name(Result result, const char** name) {
  const Observed observed("cuGetErrorName");
  static const auto* const kNames =
      new std::map<Result, const char*>{{kInvalidValue, "CUDA_ERROR_INVALID_VALUE"},
                                        {kOutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY"},
                                        {kNoDevice, "CUDA_ERROR_NO_DEVICE"},
                                        {kIllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS"},
                                        {kNotPermitted, "CUDA_ERROR_NOT_PERMITTED"}};
  const auto found = kNames->find(result);
  *name = found != kNames->end() ? found->second : nullptr;
  return *name != nullptr ? kSuccess : kInvalidValue;
}

[[gnu::constructor]] void survive_forks() {
  pthread_atfork([] { state().mutex.lock(); }, [] { state().mutex.unlock(); },
                 [] { state().mutex.unlock(); });
}

}  // namespace

// Neither is ever destroyed, so calls from static destructors can be seen and judged.
State& state() {
  static State* const kState = [] {
    auto* made = new State;
    made->settings = settings_from_environment();
    return made;
  }();
  return *kState;
}

std::map<std::string, void*>& calls() {
  static auto* const kCalls =
      new std::map<std::string, void*>{{"cuGetErrorName", reinterpret_cast<void*>(&error_name)}};
  return *kCalls;
}

ThreadState& this_thread() {
  thread_local ThreadState thread;
  return thread;
}

void Observed::show(Result* outcome) {
  this_thread().in_call = outcome == nullptr;
  static std::once_flag injected;
  if (std::string_view(name_) == "cuInit") std::call_once(injected, load_injection);
  const ThreadState& thread = this_thread();
  if (const Observer observe = observer) {
    observe(name_, parameters_.data(), outcome, thread.contexts.at(thread.depth), &scratch_);
  }
}

void show_end_of(Context context) {
  if (const Observer observe = observer)
    observe("context ends", nullptr, nullptr, context, nullptr);
}

void misuse(const char* what) {
  static_cast<void>(std::fprintf(stderr, "test driver: %s\n", what));
  std::abort();
}

Result enter(const char* name) {
  State& s = state();
  const std::string_view call = name;
  if (s.calls_forbidden) misuse(name);
  if (this_thread().in_host_function) {
    ++s.counts.calls_in_callbacks;
    if (call != "cuInit" && call != "cuThreadExchangeStreamCaptureMode") return kNotPermitted;
  }
  // A driver that could not pop what it had just pushed would leave no caller a way out.
  const bool only_undoes = call == "cuCtxPopCurrent";
  if (s.failure && !only_undoes && (s.failure->name.empty() || s.failure->name == call) &&
      s.failure->skip-- == 0) {
    return std::exchange(s.failure, std::nullopt)->result;
  }
  if (call == "cuInit" && s.initialized_in == 0) s.initialized_in = ::getpid();
  return s.initialized_in == ::getpid() ? kSuccess : kNotInitialized;
}

}  // namespace test_driver

namespace {

int look_up(const char* name, void** call, int version, std::uint64_t flags, int* status);

int look_up_as_in_cuda_11(const char* name, void** call, int version, std::uint64_t flags) {
  return look_up(name, call, version, flags, nullptr);
}

int look_up(const char* name, void** call, int version, std::uint64_t /*flags*/, int* /*status*/) {
  const test_driver::Observed observed("cuGetProcAddress");
  const bool newer =
      version >= test_driver::kGreenStreamsVersion && std::string_view(name) == "cuStreamGetCtx";
  if (std::string_view(name) == "cuGetProcAddress") {
    *call = version >= test_driver::kApiVersion ? reinterpret_cast<void*>(&look_up)
                                                : reinterpret_cast<void*>(&look_up_as_in_cuda_11);
    return 0;
  }
  const auto found = test_driver::calls().find(newer ? "cuStreamGetCtxWithGreen" : name);
  *call = found != test_driver::calls().end() ? found->second : nullptr;
  return 0;
}

template <class... Arguments>
int call_listed(std::string name, Arguments... arguments) {
  for (const std::string_view suffix : {"_v2", "_ptsz"}) {
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  }
  const auto found = test_driver::calls().find(name);
  if (found == test_driver::calls().end()) return test_driver::kNotSupported;
  return reinterpret_cast<int (*)(Arguments...)>(found->second)(arguments...);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int cuGetProcAddress_v2(const char* name, void** call,
                                                                  int version, std::uint64_t flags,
                                                                  int* status) {
  return look_up(name, call, version, flags, status);
}

extern "C" [[gnu::visibility("default")]] int cuGetProcAddress(const char* name, void** call,
                                                               int version, std::uint64_t flags) {
  return look_up_as_in_cuda_11(name, call, version, flags);
}

// Programs link to the calls that the preload hooks, or find them by dlsym.
namespace test_driver::exported {
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TEST_DRIVER_UNPACK(...) __VA_ARGS__
#define TEST_DRIVER_EXPORT(symbol, since, hook, parameters, arguments) \
  extern "C" [[gnu::visibility("default")]] int symbol parameters {    \
    return call_listed(#symbol, TEST_DRIVER_UNPACK arguments);         \
  }
// NOLINTEND(bugprone-macro-parentheses)
PINLEDGER_ENTRY_POINTS(TEST_DRIVER_EXPORT)
}  // namespace test_driver::exported

extern "C" [[gnu::visibility("default")]] test_driver::Control* test_driver_control() {
  static test_driver::Controller controller;
  return &controller;
}

extern "C" [[gnu::visibility("default")]] void test_driver_observe(test_driver::Observer observer) {
  test_driver::observer = observer;
}
