// Streams, events and graphs. Work runs whenever a call looks at it, so it needs no thread, and a
// test holds a stream with cuStreamWaitValue32, as it can on a real GPU.
#include <sys/prctl.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <thread>

#include "base/range.hpp"
#include "test_driver/state.hpp"

namespace test_driver {
namespace {

void pause(Lock& lock) {
  lock.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  lock.lock();
}

using pinledger::address_of;
using pinledger::pointer_to;

constexpr int kCaptureFailed = 2;

CUstream_st& new_stream(Context context, bool blocking) {
  CUstream_st& stream = state().streams.emplace_back();
  stream.context = context;
  stream.id = ++state().last_id;
  stream.blocking = blocking;
  return stream;
}

CUstream_st* resolve(Stream handle, Result& result) {
  if (address_of(handle) > kPerThreadStream) {
    if (handle->destroyed) misuse("a stream was used after its end");
    return handle;
  }
  Context context = current_context(result);
  if (context == nullptr) return nullptr;
  const bool legacy = address_of(handle) != kPerThreadStream;
  if (this_thread().number == 0) this_thread().number = ++state().last_id;
  CUstream_st*& stream = state().default_streams[{context->id, legacy ? 0 : this_thread().number}];
  if (stream == nullptr) stream = &new_stream(context, !legacy);
  stream->legacy = legacy;
  return stream;
}

/// The legacy stream would have to wait for a blocking stream that is capturing.
CUstream_st* capture_in_the_way(const CUstream_st& stream) {
  for (CUstream_st& other : state().streams) {
    if (stream.legacy && other.context == stream.context && other.blocking &&
        other.capture_status != kNotCapturing) {
      return &other;
    }
  }
  return nullptr;
}

/// For a call that no capture survives.
CUstream_st* resolve_outside_capture(Stream handle, Result& result) {
  CUstream_st* stream = resolve(handle, result);
  if (stream == nullptr) return nullptr;
  CUstream_st* capturing =
      stream->capture_status != kNotCapturing ? stream : capture_in_the_way(*stream);
  if (capturing == nullptr) return stream;
  capturing->capture_status = kCaptureFailed;
  result = capturing == stream ? kCaptureUnsupported : kCaptureImplicit;
  return nullptr;
}

void push(CUstream_st& stream, CUstream_st::Step step) {
  for (CUstream_st& other : state().streams) {
    const bool ordered = (stream.legacy && other.blocking) || (stream.blocking && other.legacy);
    if (!ordered || other.context != stream.context || other.steps.empty()) continue;
    stream.steps.push_back(
        {[&other, until = other.queued] { return other.finished >= until; }, {}});
    ++stream.queued;
  }
  stream.steps.push_back(std::move(step));
  ++stream.queued;
}

Result enqueue(Lock& lock, Stream handle, CUstream_st::Step step) {
  Result result = kSuccess;
  CUstream_st* stream = resolve_outside_capture(handle, result);
  if (stream == nullptr) return result;
  push(*stream, std::move(step));
  advance(lock);
  return kSuccess;
}

CUevent_st& find(Event event) {
  std::array<char, 16> thread{};
  ::prctl(PR_GET_NAME, thread.data());
  if (std::string_view(thread.data()).starts_with("pinledger-")) {
    ++state().counts.background_event_calls;
  }
  if (!state().events.contains(event)) misuse("an event was used after its end");
  return *event;
}

TEST_DRIVER_CALL(cuStreamCreate, Stream* out, unsigned flags) {
  Result result = kSuccess;
  if (Context context = current_context(result)) *out = &new_stream(context, flags == 0);
  return result;
}

TEST_DRIVER_CALL(cuStreamDestroy, Stream handle) {
  Result result = kSuccess;
  if (CUstream_st* stream = resolve(handle, result)) stream->destroyed = true;
  return result;
}

TEST_DRIVER_CALL(cuStreamGetId, Stream handle, Id* out) {
  Result result = kSuccess;
  if (const CUstream_st* stream = resolve_outside_capture(handle, result)) *out = stream->id;
  return result;
}

TEST_DRIVER_CALL(cuStreamGetCtxWithGreen, Stream handle, Context* out, void** green) {
  Result result = kSuccess;
  CUstream_st* stream = resolve(handle, result);
  if (stream == nullptr) return result;
  *out = stream->context;
  *green = stream->green ? stream : nullptr;
  return kSuccess;
}

/// As on drivers 560 to 575.
TEST_DRIVER_CALL(cuStreamGetCtx, Stream handle, Context* out) {
  void* green = nullptr;
  const Result result = cuStreamGetCtxWithGreen(lock, handle, out, &green);
  return green != nullptr ? kNotSupported : result;
}

/// For a call on a whole context, which no capture in it survives, whatever the thread's mode.
Result end_captures_in(Context context) {
  Result result = kSuccess;
  for (CUstream_st& stream : state().streams) {
    if (stream.context != context || stream.capture_status != kCapturing) continue;
    stream.capture_status = kCaptureFailed;
    result = kCaptureUnsupported;
  }
  return result;
}

Result synchronize_context(Lock& lock) {
  ++state().counts.synchronizations;
  Result result = kSuccess;
  Context context = current_context(result);
  if (context == nullptr || (result = end_captures_in(context)) != kSuccess) return result;
  wait_for_work(lock, [&](const CUstream_st& stream) { return stream.context == context; });
  return kSuccess;
}
[[maybe_unused]] const bool kSynchronizeListed =
    Call<synchronize_context>::list("cuCtxSynchronize");

TEST_DRIVER_CALL(cuCtxRecordEvent, Context context, Event event) {
  if (const Result result = end_captures_in(context); result != kSuccess) return result;
  CUstream_st*& waiting = state().default_streams[{context->id, UINT64_MAX}];
  if (waiting == nullptr) waiting = &new_stream(context, false);
  for (CUstream_st& other : state().streams) {
    if (other.context != context || &other == waiting || other.steps.empty()) continue;
    push(*waiting, {[&other, until = other.queued] { return other.finished >= until; }, {}});
  }
  find(event).stream = waiting;
  event->position = waiting->queued;
  return kSuccess;
}

/// Graphs are numbered for the life of the process, which a restart of the stand-in does not end.
std::unique_ptr<CUgraph_st> new_graph() {
  static Id last_number = 0;
  auto graph = std::make_unique<CUgraph_st>();
  graph->number = ++last_number;
  return graph;
}

TEST_DRIVER_CALL(cuGraphCreate, Graph* out, unsigned /*flags*/) {
  *out = new_graph().release();
  return kSuccess;
}

TEST_DRIVER_CALL(cuGraphDebugDotPrint, Graph graph, const char* path, unsigned /*flags*/) {
  std::ofstream(path) << "digraph dot {\nlabel=\"graph_" << graph->number << "\"\n}\n";
  return kSuccess;
}

TEST_DRIVER_CALL(cuStreamSynchronize, Stream handle) {
  Result result = kSuccess;
  const CUstream_st* stream = resolve_outside_capture(handle, result);
  if (stream != nullptr) wait_for_work(lock, [&](const auto& other) { return &other == stream; });
  return result;
}

TEST_DRIVER_CALL(cuStreamWaitValue32, Stream handle, DeviceAddress address, std::uint32_t least,
                 unsigned /*flags*/) {
  auto* value = static_cast<std::uint32_t*>(pointer_to(address));
  return enqueue(lock, handle, {[=] { return std::atomic_ref(*value).load() >= least; }, {}});
}

TEST_DRIVER_CALL(cuLaunchHostFunc, Stream handle, void (*function)(void*), void* data) {
  return enqueue(lock, handle, {{}, [=] { function(data); }});
}

TEST_DRIVER_CALL(cuMemcpyAsync, DeviceAddress to, DeviceAddress from, std::size_t bytes,
                 Stream handle) {
  if (!is_copyable(pointer_to(to), bytes) || !is_copyable(pointer_to(from), bytes)) {
    return kInvalidValue;
  }
  const auto copy = [=] { return std::memcpy(pointer_to(to), pointer_to(from), bytes) != nullptr; };
  Result result = kSuccess;
  CUstream_st* stream = resolve(handle, result);
  if (stream == nullptr) return result;
  if (stream->capture_status == kNotCapturing) return enqueue(lock, handle, {copy, {}});
  stream->graph->work.emplace_back(copy);
  return stream->capture_status == kCapturing ? kSuccess : kCaptureInvalidated;
}

TEST_DRIVER_CALL(cuMemAlloc, DeviceAddress* out, std::size_t bytes) {
  *out = address_of(::operator new(bytes));
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemFree, DeviceAddress address) {
  ::operator delete(pointer_to(address));
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemPoolCreate, MemoryPool* out, const PoolProperties* /*properties*/) {
  *out = new CUmemPoolHandle_st;
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemPoolDestroy, MemoryPool pool) {
  delete pool;
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemGetDefaultMemPool, MemoryPool* out, MemoryLocation* location, int /*type*/) {
  static std::array<CUmemPoolHandle_st, 2> defaults;
  *out = &defaults.at(location->is_on_host() ? 1 : 0);
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemAllocFromPoolAsync, DeviceAddress* out, std::size_t bytes,
                 MemoryPool /*pool*/, Stream /*stream*/) {
  // Kept reachable, since tests leak these on purpose.
  static auto* const kMade = new std::vector<void*>;
  *out = address_of(kMade->emplace_back(::operator new(bytes)));
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemFreeAsync, DeviceAddress address, Stream /*stream*/) {
  return cuMemFree(lock, address);
}

TEST_DRIVER_CALL(cuEventCreate, Event* out, unsigned /*flags*/) {
  Result result = kSuccess;
  Context context = current_context(result);
  if (context == nullptr) return result;
  auto event = std::make_unique<CUevent_st>(CUevent_st{context});
  *out = event.get();
  state().events[*out] = std::move(event);
  return kSuccess;
}

TEST_DRIVER_CALL(cuEventDestroy, Event event) {
  state().events.erase(&find(event));
  return kSuccess;
}

TEST_DRIVER_CALL(cuEventRecord, Event event, Stream handle) {
  Result result = kSuccess;
  CUstream_st* stream = resolve(handle, result);
  if (stream == nullptr) return result;
  if (stream->capture_status != kNotCapturing) misuse("an event was recorded into a capture");
  if (find(event).context != stream->context) return kInvalidHandle;
  if (resolve_outside_capture(handle, result) == nullptr) return result;
  push(*stream, {[] { return true; }, {}});
  event->stream = stream;
  event->position = stream->queued;
  return kSuccess;
}

TEST_DRIVER_CALL(cuEventQuery, Event handle) {
  ++state().counts.event_queries;
  if (state().settings.unpins_freeze_queries && state().unpin_is_waiting) {
    ++state().counts.frozen_queries;
    while (state().unpin_is_waiting) pause(lock);
  }
  const CUevent_st event = find(handle);
  if (const Result result = unsafe_during_capture(); result != kSuccess) return result;
  advance(lock);
  if (event.stream == nullptr || event.stream->finished >= event.position) return kSuccess;
  return event.stream->failed ? kIllegalAddress : kNotReady;
}

TEST_DRIVER_CALL(cuThreadExchangeStreamCaptureMode, int* mode) {
  std::swap(*mode, this_thread().capture_mode);
  return kSuccess;
}

/// Every capture is taken to be in global mode.
TEST_DRIVER_CALL(cuStreamBeginCapture, Stream handle, int /*mode*/) {
  Result result = kSuccess;
  CUstream_st* stream = resolve(handle, result);
  if (stream == nullptr) return result;
  stream->capture_status = kCapturing;
  stream->capture_id = ++state().last_id;
  stream->graph = new_graph();
  return kSuccess;
}

TEST_DRIVER_CALL(cuStreamEndCapture, Stream handle, Graph* out) {
  Result result = kSuccess;
  CUstream_st* stream = resolve(handle, result);
  if (stream == nullptr) return result;
  std::unique_ptr<CUgraph_st> graph = std::move(stream->graph);
  const bool whole = std::exchange(stream->capture_status, kNotCapturing) == kCapturing;
  *out = whole ? graph.release() : nullptr;
  return whole ? kSuccess : kCaptureInvalidated;
}

TEST_DRIVER_CALL(cuStreamIsCapturing, Stream handle, int* status) {
  Result result = kSuccess;
  const CUstream_st* stream = resolve(handle, result);
  if (stream == nullptr) return result;
  *status = stream->capture_status;
  return capture_in_the_way(*stream) != nullptr ? kCaptureImplicit : kSuccess;
}

TEST_DRIVER_CALL(cuStreamGetCaptureInfo, Stream handle, int* status, std::uint64_t* id,
                 Graph* graph, void* /*nodes*/, std::size_t* /*node_count*/) {
  Result result = kSuccess;
  const CUstream_st* stream = resolve(handle, result);
  if (stream == nullptr) return result;
  *status = stream->capture_status;
  *id = stream->capture_id;
  *graph = stream->graph.get();
  return kSuccess;
}

TEST_DRIVER_CALL(cuUserObjectCreate, UserObject* out, void* data, void (*destroy)(void*),
                 unsigned /*count*/, unsigned /*flags*/) {
  *out = new CUuserObject_st{std::shared_ptr<void>(data, destroy)};
  return kSuccess;
}

TEST_DRIVER_CALL(cuUserObjectRelease, UserObject object, unsigned /*count*/) {
  delete object;
  return kSuccess;
}

TEST_DRIVER_CALL(cuGraphRetainUserObject, Graph graph, UserObject object, unsigned /*count*/,
                 unsigned flags) {
  graph->user_objects.push_back(object->reference);
  if (flags == kUserObjectMove) delete object;
  return kSuccess;
}

TEST_DRIVER_CALL(cuGraphInstantiateWithFlags, Graph* instance, Graph graph, Id /*flags*/) {
  *instance = new CUgraph_st(*graph);
  return kSuccess;
}

TEST_DRIVER_CALL(cuGraphLaunch, Graph instance, Stream handle) {
  const auto run = [launched = *instance] {
    for (const auto& work : launched.work) work();
    return true;
  };
  return enqueue(lock, handle, {run, {}});
}

TEST_DRIVER_CALL(cuGraphDestroy, Graph graph) {
  delete graph;
  return kSuccess;
}

TEST_DRIVER_CALL(cuGraphExecDestroy, Graph instance) { return cuGraphDestroy(lock, instance); }

/// On another thread, as the real driver does it.
void run_host_function(Lock& lock, CUstream_st& stream) {
  const std::function<void()> function = stream.steps.front().host_function;
  stream.in_host_function = true;
  lock.unlock();
  std::thread([&] {
    this_thread().in_host_function = true;
    function();
  }).join();
  lock.lock();
  stream.in_host_function = false;
}

}  // namespace

void advance(Lock& lock) {
  for (bool moved = true; std::exchange(moved, false);) {
    for (CUstream_st& stream : state().streams) {
      while (!stream.steps.empty() && !stream.in_host_function && !stream.failed) {
        if (stream.steps.front().host_function) {
          run_host_function(lock, stream);
        } else if (!stream.steps.front().run()) {
          break;
        }
        if (!stream.steps.empty()) stream.steps.pop_front();
        ++stream.finished;
        moved = true;
      }
    }
  }
}

void wait_for_work(Lock& lock, const std::function<bool(const CUstream_st&)>& on) {
  std::map<const CUstream_st*, std::uint64_t> until;
  for (const CUstream_st& stream : state().streams) {
    if (on(stream)) until[&stream] = stream.queued;
  }
  for (bool first = true;; first = false) {
    advance(lock);
    std::erase_if(until, [](const auto& entry) {
      return entry.first->finished >= entry.second || entry.first->failed;
    });
    if (until.empty()) return;
    if (first) ++state().counts.waits_for_work;
    pause(lock);
  }
}

Result unsafe_during_capture() {
  Result result = kSuccess;
  for (CUstream_st& stream : state().streams) {
    if (stream.capture_status != kCapturing || this_thread().capture_mode == kRelaxedCaptureMode) {
      continue;
    }
    stream.capture_status = kCaptureFailed;
    result = kCaptureUnsupported;
  }
  return result;
}

void drop_streams_of(Context context) {
  for (CUstream_st& stream : state().streams) {
    if (stream.context != context) continue;
    stream.destroyed = true;
    stream.capture_status = kNotCapturing;
    stream.steps.clear();
    stream.finished = stream.queued;
  }
  std::erase_if(state().events,
                [&](const auto& entry) { return entry.second->context == context; });
}

}  // namespace test_driver
