// What pinledger assumes of the driver. It runs on the stand-in and on the real one, so that the
// two can't drift apart.
#include <sys/mman.h>

#include <future>
#include <thread>

#include "driver/context.hpp"
#include "os/memory.hpp"
#include "os/procfs.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using namespace driver;

constexpr std::size_t kBytes = 8_MiB;
constexpr int kCaptureUnsupported = 900;

class Conformance : public AnyDriverTest {
 protected:
  void SetUp() override {
    AnyDriverTest::SetUp();
    if (!IsSkipped()) context_ = select_gpu(0);
  }
  static void* host_alloc() {
    void* memory = nullptr;
    must(cuda().cuMemHostAlloc(&memory, kBytes, kPortableAndMapped));
    return memory;
  }
  static Event record(Stream stream) {
    Event event = nullptr;
    must(cuda().cuEventCreate(&event, kEventWithoutTiming));
    must(cuda().cuEventRecord(event, stream));
    return event;
  }
  static std::optional<os::Mapping> mapping_at(const void* address) {
    const auto mappings = os::Procfs("/proc").resident_mappings(os::kSelf).value();
    const auto found = os::overlapping(mappings, {address_of(address), 1});
    return found.empty() ? std::nullopt : std::optional(found.front());
  }
  /// Whether `call` is still running a while after it began, and ends once the kernel has.
  static bool waits_for(const Kernel& kernel, const std::function<void()>& call) {
    auto running = std::async(std::launch::async, [&] {
      select_gpu(0);
      call();
    });
    const auto status = running.wait_for(std::chrono::milliseconds(300));
    kernel.end();
    running.get();
    return status == std::future_status::timeout;
  }

  Context context_ = nullptr;
};

TEST_F(Conformance, HostAllocIsAResidentSharedMappingOfItsOwn) {
  void* first = host_alloc();
  void* second = host_alloc();
  const os::Mapping mapping = mapping_at(first).value();
  EXPECT_EQ(mapping.range, (Range{address_of(first), kBytes}));
  EXPECT_EQ(mapping.range.begin % 2_MiB, 0);
  EXPECT_TRUE(mapping.shared);
  EXPECT_EQ(mapping.path, "/dev/zero (deleted)");
  EXPECT_EQ(mapping.resident_bytes, kBytes);
  EXPECT_NE(mapping.file, mapping_at(second).value().file);
  must(cuda().cuMemFreeHost(first));
  EXPECT_NE(mapping_at(first).value_or(os::Mapping{}).file, mapping.file);
  must(cuda().cuMemFreeHost(second));
}

TEST_F(Conformance, PinningNeedsAContext) {
  void* memory = nullptr;
  std::thread([&] {
    EXPECT_EQ(cuda().cuMemHostAlloc(&memory, kBytes, kPortableAndMapped), kInvalidContext);
  }).join();
}

TEST_F(Conformance, AResetChangesTheIdAndTakesHostAllocMemory) {
  void* memory = host_alloc();
  const os::FileId file = mapping_at(memory).value().file;
  Id before = 0;
  Id after = 0;
  must(cuda().cuCtxGetId(context_, &before));
  must(cuda().cuDevicePrimaryCtxReset(0));
  EXPECT_EQ(cuda().cuCtxGetId(context_, &after), kContextDestroyed);
  EXPECT_NE(mapping_at(memory).value_or(os::Mapping{}).file, file);
  EXPECT_EQ(select_gpu(0), context_);
  must(cuda().cuCtxGetId(context_, &after));
  EXPECT_NE(after, before);
}

TEST_F(Conformance, ARangeIsRegisteredOnceAndNoCopyCrossesItsEnd) {
  const Range range = os::map_guarded(2 * kBytes, os::Pages::huge_private);
  void* second = pointer_to(range.begin + kBytes);
  must(cuda().cuMemHostRegister(range.pointer(), kBytes, kPortableAndMapped));
  must(cuda().cuMemHostRegister(second, kBytes, kPortableAndMapped));
  EXPECT_EQ(cuda().cuMemHostRegister(second, kBytes, kPortableAndMapped), kAlreadyRegistered);
  const OwnStream stream;
  EXPECT_EQ(DeviceMemory(2 * kBytes).try_copy_from(range.pointer(), stream), kInvalidValue);
  must(cuda().cuMemHostUnregister(range.pointer()));
  must(cuda().cuMemHostUnregister(second));
  os::unmap_guarded(range);
}

TEST_F(Conformance, AnEventIsReadyOnceItsStreamHasPassedEvenIfThatIsDestroyed) {
  auto stream = std::make_unique<OwnStream>();
  const Kernel kernel(*stream);
  Event event = record(*stream);
  stream.reset();
  EXPECT_EQ(cuda().cuEventQuery(event), kNotReady);
  kernel.end();
  EXPECT_TRUE(eventually([&] { return cuda().cuEventQuery(event) == kSuccess; }));
}

TEST_F(Conformance, TheLegacyStreamWaitsForPerThreadStreams) {
  const Kernel kernel(per_thread_stream());
  Event event = record(legacy_stream());
  EXPECT_EQ(cuda().cuEventQuery(event), kNotReady);
  kernel.end();
  EXPECT_TRUE(eventually([&] { return cuda().cuEventQuery(event) == kSuccess; }));
}

TEST_F(Conformance, AFreeWaitsForRunningKernels) {
  void* memory = host_alloc();
  const OwnStream stream;
  EXPECT_TRUE(waits_for(Kernel(stream), [&] { must(cuda().cuMemFreeHost(memory)); }));
}

TEST_F(Conformance, UnregisteringOnePageWaitsForRunningKernelsAndRegisteringDoesNot) {
  const Range page = os::map_guarded(os::page_size(), os::Pages::small_shared);
  const OwnStream stream;
  const Kernel kernel(stream);
  must(cuda().cuMemHostRegister(page.pointer(), page.bytes, kPortableAndMapped));
  EXPECT_TRUE(waits_for(kernel, [&] { must(cuda().cuMemHostUnregister(page.pointer())); }));
  os::unmap_guarded(page);
}

TEST_F(Conformance, AHostCallbackCannotAskAboutContextsOrDevices) {
  OwnStream().call_back([&] {
    Id id = 0;
    Context current = nullptr;
    int devices = 0;
    EXPECT_EQ(cuda().cuCtxGetId(context_, &id), kNotPermitted);
    EXPECT_EQ(cuda().cuCtxGetCurrent(&current), kNotPermitted);
    EXPECT_EQ(cuda().cuDeviceGetCount(&devices), kNotPermitted);
  });
}

TEST_F(Conformance, AnotherThreadsPinKillsACaptureUnlessItIsInRelaxedMode) {
  const OwnStream stream;
  const auto capture_beside = [&](const std::function<void()>& work) {
    return error_of([&] {
      const CapturedGraph graph(stream, [&] {
        std::thread([&] {
          must(cuda().cuCtxSetCurrent(context_));
          work();
        }).join();
      });
    });
  };
  void* memory = nullptr;
  EXPECT_EQ(capture_beside([&] {
              const RelaxedCapture relaxed(cuda());
              EXPECT_EQ(cuda().cuMemFreeHost(host_alloc()), kSuccess);
            }),
            "no error");
  EXPECT_THAT(capture_beside([&] {
                EXPECT_EQ(cuda().cuMemHostAlloc(&memory, kBytes, kPortableAndMapped),
                          kCaptureUnsupported);
              }),
              HasSubstr("(901)"));
}

TEST_F(Conformance, AUserObjectLivesUntilTheLastLaunchOfItsGraphHasEnded) {
  const OwnStream stream;
  const DeviceMemory device(kBytes);
  void* memory = host_alloc();
  std::atomic<bool> destroyed{false};
  auto graph = std::make_unique<CapturedGraph>(stream, [&] {
    device.copy_from(memory, stream);
    int status = 0;
    std::uint64_t id = 0;
    Graph capturing = nullptr;
    UserObject object = nullptr;
    const auto destroy = [](void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; };
    must(cuda().cuStreamGetCaptureInfo(stream, &status, &id, &capturing, nullptr, nullptr));
    must(cuda().cuUserObjectCreate(&object, &destroyed, destroy, 1, kUserObjectNoSync));
    must(cuda().cuGraphRetainUserObject(capturing, object, 1, kUserObjectMove));
  });
  const Kernel kernel(stream);
  graph->launch(stream);
  graph.reset();
  OwnStream().call_back([] {});  // by now the driver's thread has had a turn to run destructors
  EXPECT_FALSE(destroyed);
  kernel.end();
  stream.synchronize();
  EXPECT_TRUE(eventually([&] { return destroyed.load(); }));
  must(cuda().cuMemFreeHost(memory));
}

TEST_F(Conformance, AForkedChildMapsHostAllocMemoryButCannotUseCuda) {
  void* memory = host_alloc();
  *static_cast<char*>(memory) = 'x';
  Child child([&] { return *static_cast<char*>(memory) == 'x' ? cuda().cuInit(0) : 99; });
  EXPECT_EQ(child.finish().status, kNotInitialized);
  must(cuda().cuMemFreeHost(memory));
}

}  // namespace
}  // namespace pinledger::test
