#include "support/cuda.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "base/range.hpp"
#include "driver/driver.hpp"
#include "pinledger/error.hpp"
#include "pinledger/units.hpp"

namespace pinledger::test {
namespace {

/// Never freed, since a free of pinned memory would wait for the kernel that reads it.
std::uint32_t* new_flag() {
  static std::array<std::uint32_t, 1_MiB> plain_flags;
  static std::atomic<std::size_t> used{0};
  if (stand_in() != nullptr) return &plain_flags.at(used++);
  void* pinned = nullptr;
  must(cuda().cuMemHostAlloc(&pinned, sizeof(std::uint32_t), driver::kPortableAndMapped));
  return new (pinned) std::uint32_t{0};
}

}  // namespace

const Cuda& cuda() {
  static const Cuda kCalls = [] {
    Cuda calls{driver::api()};
#define PINLEDGER_FIND_CALL(name, parameters) \
  calls.name = reinterpret_cast<decltype(calls.name)>(driver::find_call(#name));
    PINLEDGER_PROGRAM_CALLS(PINLEDGER_FIND_CALL)
#undef PINLEDGER_FIND_CALL
    return calls;
  }();
  return kCalls;
}

void must(Result result) { driver::check(result, "a call of the test's own"); }

int gpu_count() try { return driver::initialize(); } catch (const Error&) {
  return 0;
}

test_driver::Control* stand_in() {
  static const auto kFind = [] {
    void* library = ::dlopen("libcuda.so.1", RTLD_NOW);
    return reinterpret_cast<test_driver::ControlFunction>(
        library != nullptr ? ::dlsym(library, "test_driver_control") : nullptr);
  }();
  return kFind != nullptr ? kFind() : nullptr;
}

driver::Context select_gpu(int device) {
  driver::initialize();
  driver::Context context = nullptr;
  must(cuda().cuDevicePrimaryCtxRetain(&context, device));
  must(cuda().cuCtxSetCurrent(context));
  return context;
}

driver::Context current_context() {
  driver::Context context = nullptr;
  must(cuda().cuCtxGetCurrent(&context));
  return context;
}

bool has_context(int device) {
  unsigned flags = 0;
  int active = 0;
  must(cuda().cuDevicePrimaryCtxGetState(device, &flags, &active));
  return active != 0;
}

driver::Stream legacy_stream() {
  return static_cast<driver::Stream>(pointer_to(driver::kLegacyStream));
}

driver::Stream per_thread_stream() {
  return static_cast<driver::Stream>(pointer_to(driver::kPerThreadStream));
}

OwnStream::OwnStream() { must(cuda().cuStreamCreate(&stream_, driver::kNonBlockingStream)); }

OwnStream::~OwnStream() { cuda().cuStreamDestroy(stream_); }

void OwnStream::synchronize() const { must(cuda().cuStreamSynchronize(stream_)); }

void OwnStream::call_back(std::function<void()> function) const {
  const auto call = [](void* data) { (*static_cast<std::function<void()>*>(data))(); };
  must(cuda().cuLaunchHostFunc(stream_, call, &function));
  synchronize();
}

Kernel::Kernel(driver::Stream stream) : flag_(new_flag()) {
  must(cuda().cuStreamWaitValue32(stream, address_of(flag_), 1, 0));
}

void Kernel::end() const { std::atomic_ref(*flag_).store(1); }

DeviceMemory::DeviceMemory(std::size_t bytes) : bytes_(bytes) {
  must(cuda().cuMemAlloc(&address_, bytes));
}

DeviceMemory::~DeviceMemory() { cuda().cuMemFree(address_); }

Result DeviceMemory::try_copy_from(const void* host, driver::Stream stream) const {
  return cuda().cuMemcpyAsync(address_, address_of(host), bytes_, stream);
}

bool DeviceMemory::is_filled_with(char value, driver::Stream stream) const {
  std::vector<char> copy(bytes_, static_cast<char>(~value));
  must(cuda().cuMemcpyAsync(address_of(copy.data()), address_, bytes_, stream));
  must(cuda().cuStreamSynchronize(stream));
  return copy.front() == value && std::equal(copy.begin() + 1, copy.end(), copy.begin());
}

CapturedGraph::CapturedGraph(driver::Stream stream, const std::function<void()>& work) {
  constexpr int kGlobalMode = 0;
  must(cuda().cuStreamBeginCapture(stream, kGlobalMode));
  work();
  driver::Graph graph = nullptr;
  must(cuda().cuStreamEndCapture(stream, &graph));
  must(cuda().cuGraphInstantiateWithFlags(&instance_, graph, 0));
  must(cuda().cuGraphDestroy(graph));
}

CapturedGraph::~CapturedGraph() { cuda().cuGraphExecDestroy(instance_); }

void CapturedGraph::launch(driver::Stream stream) const {
  must(cuda().cuGraphLaunch(instance_, stream));
}

}  // namespace pinledger::test
