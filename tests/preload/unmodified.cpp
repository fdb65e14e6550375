// A CUDA program that knows nothing of pinledger. Its first argument is how it finds the driver,
// and each further one is a step that prints what it has seen.
#include <dlfcn.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <thread>
#include <utility>
#include <vector>

#include <pinledger/drop_in_pool.h>
#include <pinledger/units.hpp>

#include "base/range.hpp"
#include "driver/api.hpp"
#include "preload/entry_points.hpp"
#include "test_driver/control.hpp"

using namespace pinledger;
using namespace pinledger::driver;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DECLARE(symbol, since, hook, parameters, arguments) extern "C" Result symbol parameters;
PINLEDGER_ENTRY_POINTS(DECLARE)
#ifdef LINKED_TO_THE_DRIVER
#define DRIVER(symbol) symbol
#else
#define DRIVER(symbol) reinterpret_cast<decltype(symbol)*>(find(#symbol))
#endif
// NOLINTEND(bugprone-macro-parentheses)
#define AT_FAULT(call) (call, std::cout << "unmodified.cpp:" << __LINE__ << std::endl)

namespace {

constexpr unsigned kWriteCombined = 4;

std::string route;

void* library() {
  static void* const kHandle =
      ::dlopen("libcuda.so.1", RTLD_NOW | (route == "default" ? RTLD_GLOBAL : RTLD_LOCAL));
  return kHandle;
}

void* look_up(std::string name, int version = kApiVersion, std::uint64_t flags = 0) {
  using Lookup = Result (*)(const char*, void**, int, std::uint64_t, int*);
  using Lookup11 = Result (*)(const char*, void**, int, std::uint64_t);
  if (name.ends_with("_v2")) name.resize(name.size() - 3);
  void* call = nullptr;
  if (route == "cuda_11") {
    reinterpret_cast<Lookup11>(::dlsym(library(), "cuGetProcAddress"))(name.c_str(), &call, version,
                                                                       flags);
    return call;
  }
  // The CUDA runtime asks the first function for the one that it then uses.
  reinterpret_cast<Lookup>(::dlsym(library(), "cuGetProcAddress_v2"))("cuGetProcAddress", &call,
                                                                      kApiVersion, 0, nullptr);
  reinterpret_cast<Lookup>(call)(name.c_str(), &call, version, flags, nullptr);
  return call;
}

[[maybe_unused]] void* find(const char* symbol) {
  if (route == "dlsym") return ::dlsym(library(), symbol);
  if (route == "default") return library() != nullptr ? ::dlsym(RTLD_DEFAULT, symbol) : nullptr;
  return look_up(symbol, route == "future" ? 99000 : kApiVersion, route == "per_thread" ? 2 : 0);
}

/// For the calls that are not hooked.
template <class... Arguments>
Result call(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(look_up(name))(arguments...);
}

test_driver::Control* stand_in() {
  void* control = ::dlsym(library(), "test_driver_control");
  return control != nullptr ? reinterpret_cast<test_driver::ControlFunction>(control)() : nullptr;
}

/// Made with braces, so that the parts are evaluated in order.
struct Say {
  template <class... Parts>
  explicit Say(const Parts&... parts) {
    const char* gap = "";
    ((std::cout << std::exchange(gap, " ") << parts), ...) << std::endl;
  }
};
#define SAY(...) static_cast<void>(Say{__VA_ARGS__})

void select_gpu(int device) {
  Context context = nullptr;
  call("cuDevicePrimaryCtxRetain", &context, device);
  call("cuCtxSetCurrent", context);
}

char* pinned(std::size_t bytes, unsigned flags = 0) {
  void* block = nullptr;
  if (const Result result = DRIVER(cuMemHostAlloc)(&block, bytes, flags)) SAY("error", result);
  return static_cast<char*>(block);
}

Result free_host(void* block) { return DRIVER(cuMemFreeHost)(block); }

int device_of(const void* pointer) {
  int device = -1;
  const Result result = DRIVER(cuPointerGetAttribute)(&device, kPointerDevice, address_of(pointer));
  return result == kSuccess ? device : -1;
}

Id id_of(const void* pointer) {
  Id id = 0;
  DRIVER(cuPointerGetAttribute)(&id, kPointerBufferId, address_of(pointer));
  return id;
}

void describe(char* block, std::size_t offset) {
  const Address begin = address_of(block);
  unsigned flags = 0;
  const Result has_flags = DRIVER(cuMemHostGetFlags)(&flags, block + offset);
  DeviceAddress on_device = 0;
  const Result is_mapped = call("cuMemHostGetDevicePointer", &on_device, block + offset, 0U);
  SAY("flags", has_flags, flags, "device pointer", is_mapped, on_device - begin);

  Range range;
  const Result has_range = DRIVER(cuMemGetAddressRange_v2)(
      reinterpret_cast<DeviceAddress*>(&range.begin), &range.bytes, begin + offset);
  SAY("range", has_range, range.begin == begin, range.bytes);

  Context context = nullptr;
  Context current = nullptr;
  unsigned type = 0;
  std::array which{1, 2, kPointerRangeStart, kPointerRangeSize};
  std::array<void*, 4> out{&context, &type, &range.begin, &range.bytes};
  const Result known = DRIVER(cuPointerGetAttributes)(4, which.data(), out.data(), begin + offset);
  call("cuCtxGetCurrent", &current);
  SAY("attributes", known, context == current, type, range.begin == begin, range.bytes);
}

/// What it prints is the same for any allocator that keeps CUDA's meaning.
void ask_questions() {
  for (const unsigned flags : {0U, 1U, 2U, 3U, kWriteCombined}) {
    for (const std::size_t bytes : {8_KiB, 3_MiB}) {
      char* block = pinned(bytes, flags);
      char* other = pinned(bytes, flags);
      describe(block, 0);
      describe(other, bytes - 1);
      SAY("aligned", address_of(other) % 512, "same id", id_of(block) == id_of(other),
          id_of(block) == id_of(block + 100));
      SAY("register", DRIVER(cuMemHostRegister_v2)(block, bytes, 0), "unregister",
          DRIVER(cuMemHostUnregister)(block), "free inside", free_host(block + 512));
      SAY("free", free_host(other), free_host(block));
      unsigned unused = 0;
      SAY("freed", device_of(block), DRIVER(cuMemHostGetFlags)(&unused, block), free_host(block));
    }
  }
  void* block = &block;
  SAY("no bytes", DRIVER(cuMemHostAlloc)(&block, 0, 0), block == nullptr);
  SAY("bad flags", DRIVER(cuMemHostAlloc)(&block, 1, 1024), "null", free_host(nullptr));
  SAY("foreign", free_host(&block), "plain", DRIVER(cuMemAllocHost_v2)(&block, 4_KiB));
  describe(static_cast<char*>(block), 1);
  SAY("free", free_host(block));
  std::thread([&] { SAY("no context", DRIVER(cuMemHostAlloc)(&block, 1, 0)); }).join();
}

/// The free must not wait, as the driver's would for ever, nor let the block be written over.
void free_during_a_copy() {
  constexpr std::size_t kBytes = 256_KiB;
  auto* gate = new (pinned(4)) std::uint32_t{0};
  char* source = pinned(kBytes);
  char* target = pinned(kBytes);
  std::memset(source, 'a', kBytes);
  Stream stream = nullptr;
  call("cuStreamCreate", &stream, kNonBlockingStream);
  DeviceAddress on_device = 0;
  call("cuMemAlloc", &on_device, kBytes);
  call("cuStreamWaitValue32", stream, gate, 1U, kWaitUntilAtLeast);
  call("cuMemcpyAsync", on_device, source, kBytes, stream);
  call("cuMemcpyAsync", target, on_device, kBytes, stream);
  free_host(source);
  char* next = pinned(kBytes);
  std::memset(next, 'b', kBytes);
  std::atomic_ref(*gate).store(1);
  call("cuStreamSynchronize", stream);
  SAY("copied", std::count(target, target + kBytes, 'a'));
  for (void* block : std::array<void*, 3>{gate, target, next}) free_host(block);
  DRIVER(cuMemFree_v2)(on_device);
}

void churn() {
  std::atomic<int> faults{0};
  std::vector<std::jthread> threads;
  for (const char mark : {'a', 'b', 'c', 'd'}) {
    threads.emplace_back([&faults, mark] {
      select_gpu(0);
      for (std::size_t round = 1; round <= 100; ++round) {
        char* block = pinned(round * 1000);
        std::memset(block, mark, round * 1000);
        faults += device_of(block) != 0 || block[round] != mark || free_host(block) != kSuccess;
      }
    });
  }
  threads.clear();
  SAY("faults", faults.load());
}

void fork_over_a_block() {
  char* block = pinned(1_MiB);
  block[0] = 42;
  const pid_t child = ::fork();
  if (child == 0) {
    void* more = nullptr;
    SAY("child", +block[0], DRIVER(cuMemHostAlloc)(&more, 1, 0), free_host(block));
    ::_exit(0);
  }
  ::waitpid(child, nullptr, 0);
  SAY("parent", +block[0], free_host(block));
}

void reset() {
  char* lost = nullptr;
  AT_FAULT(lost = pinned(1_MiB));
  SAY("reset", DRIVER(cuDevicePrimaryCtxReset_v2)(0));
  select_gpu(0);
  SAY("lost", device_of(lost), free_host(lost));
  char* fresh = pinned(1_MiB);
  SAY("fresh", device_of(fresh), free_host(fresh));
}

void reset_another_gpu() {
  free_host(pinned(1_MiB));
  select_gpu(1);
  char* kept = pinned(1_MiB);
  kept[0] = 42;
  SAY("reset", DRIVER(cuDevicePrimaryCtxReset_v2)(0));
  SAY("kept", device_of(kept), +kept[0], free_host(kept));
}

void use_own_context() {
  Context context = nullptr;
  call("cuCtxCreate", &context, 0U, 0);
  describe(pinned(1_MiB), 0);
  SAY("destroy", DRIVER(cuCtxDestroy_v2)(context));
}

void free_in_a_callback() {
  static Result result = kSuccess;
  char* block = pinned(1_KiB);
  void (*callback)(void*) = [](void* given) { result = free_host(given); };
  call("cuLaunchHostFunc", Stream{}, callback, block);
  call("cuStreamSynchronize", Stream{});
  SAY("in a callback", result, "later", free_host(block));
}

void register_untouched() {
  constexpr std::size_t kBytes = 16_MiB;
  void* memory =
      ::mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  static_cast<char*>(memory)[5] = 42;
  AT_FAULT(DRIVER(cuMemHostRegister_v2)(memory, kBytes, 0));
  SAY("kept", +static_cast<char*>(memory)[5], "again",
      DRIVER(cuMemHostRegister_v2)(memory, kBytes, 0));
  if (stand_in()) SAY("made by the driver", stand_in()->counts().pages_made_in_registration > 0);
}

void use_stream_ordered_pools() {
  struct {
    PoolProperties start;
    std::array<char, 128> rest{};
  } properties;
  for (const int place : {MemoryLocation::kDevice, MemoryLocation::kHostNuma}) {
    properties.start.location.type = place;
    MemoryPool pool = nullptr;
    DRIVER(cuMemPoolCreate)(&pool, &properties.start);
    DeviceAddress block = 0;
    DRIVER(cuMemAllocFromPoolAsync)(&block, 1_MiB, pool, nullptr);
    DRIVER(cuMemFreeAsync)(block, nullptr);
    DRIVER(cuMemAllocFromPoolAsync)(&block, 2_MiB, pool, nullptr);
    DRIVER(cuMemFree_v2)(block);
    AT_FAULT(DRIVER(cuMemAllocFromPoolAsync)(&block, 3_MiB, pool, nullptr));
    DRIVER(cuMemPoolDestroy)(pool);
  }
}

template <class Function>
Function* of_pinledger(const char* name) {
  void* loaded = ::dlopen("libpinledger.so.0", RTLD_NOW | RTLD_NOLOAD);
  return loaded != nullptr ? reinterpret_cast<Function*>(::dlsym(loaded, name)) : nullptr;
}
#define PINLEDGER(name) of_pinledger<decltype(pinledger_##name)>("pinledger_" #name)

/// The one step that knows of pinledger.
void look_at_the_pool() {
  pinledger_pool* pool = nullptr;
  pinledger_stats stats{};
  if (PINLEDGER(drop_in_pool) == nullptr) return SAY("no pool");
  PINLEDGER(drop_in_pool)(&pool);
  PINLEDGER(get_stats)(pool, &stats, sizeof stats);
  SAY("pool: allocations", stats.allocations, "live", stats.live_bytes);
}

void ask_the_neighbour() {
  SAY("is last", reinterpret_cast<int (*)()>(::dlsym(RTLD_DEFAULT, "neighbour_is_last"))());
}

/// Until its input ends, beside a larger block that is made once and one that is replaced.
void keep_leaking() {
  char* weights = pinned(8_MiB);
  void* lost = nullptr;
  SAY(::getpid(), "unmodified.cpp:" + std::to_string(__LINE__ + 2));
  for (pollfd input{STDIN_FILENO, POLLIN, 0}; ::poll(&input, 1, 20) == 0;) {
    DRIVER(cuMemHostAlloc)(&lost, 4_KiB, 0);
    free_host(pinned(1_MiB));
  }
  free_host(weights);
}

/// Finds the driver through libc's own dlsym, as a plugin that was loaded with RTLD_DEEPBIND does.
void leak_unseen() {
  using Dlsym = void* (*)(void*, const char*);
  const auto libcs = reinterpret_cast<Dlsym>(::dlsym(::dlopen("libc.so.6", RTLD_NOW), "dlsym"));
  const auto look_up_directly =
      reinterpret_cast<Result (*)(const char*, void**, int, std::uint64_t, int*)>(
          libcs(library(), "cuGetProcAddress_v2"));
  const auto directly = [&]<class... Arguments>(const char* name, Arguments... arguments) {
    void* found = nullptr;
    look_up_directly(name, &found, kApiVersion, 0, nullptr);
    reinterpret_cast<Result (*)(Arguments...)>(found)(arguments...);
  };
  Context context = nullptr;
  void* block = nullptr;
  directly("cuInit", 0U);
  directly("cuDevicePrimaryCtxRetain", &context, 0);
  directly("cuCtxSetCurrent", context);
  AT_FAULT(directly("cuMemHostAlloc", &block, 5_MiB, kPortableAndMapped));
}

}  // namespace

int main(int argc, char** argv) try {
  route = argc > 1 ? argv[1] : "";
  if (route == "none") {
    SAY("driver", ::dlsym(RTLD_DEFAULT, "cuInit") != nullptr);
    return 0;
  }
  if (stand_in() != nullptr) stand_in()->settings().takes_any_flags = true;
  if (route == "unseen") leak_unseen();
  if (DRIVER(cuInit)(0) != kSuccess) return 1;
  select_gpu(0);
  const std::map<std::string, std::function<void()>> steps{
      {"questions", ask_questions},
      {"copy", free_during_a_copy},
      {"churn", churn},
      {"fork", fork_over_a_block},
      {"reset", reset},
      {"other_gpu", reset_another_gpu},
      {"own_context", use_own_context},
      {"callback", free_in_a_callback},
      {"register", register_untouched},
      {"stream_ordered", use_stream_ordered_pools},
      {"leak", [] { AT_FAULT(pinned(3_MiB)); }},
      {"leak_more", [] { AT_FAULT(pinned(64_MiB)); }},
      {"keep_leaking", keep_leaking},
      {"write_combined", [] { free_host(pinned(2_MiB, kWriteCombined)); }},
      {"pool", look_at_the_pool},
      {"neighbour", ask_the_neighbour},
      {"wait", [] { SAY(::getpid()), std::cin.get(); }}};
  for (int index = 2; index < argc; ++index) steps.at(argv[index])();
} catch (const std::exception& error) {
  SAY(error.what());
  return 1;
}
