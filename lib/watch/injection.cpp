// The driver loads this through CUDA_INJECTION64_PATH. In a process that the preload has not
// reached, CUPTI then shows it the pinning calls. The runtime's calls all end in the driver's.
#include <cupti.h>
#include <dlfcn.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "os/exit.hpp"
#include "watch/python.hpp"
#include "watch/watcher.hpp"

namespace pinledger::watch {
namespace {

using ledger::WatchTag;

// Never destroyed, since static destructors may still free.
std::atomic<Watcher*> watcher{nullptr};

constexpr std::array kWatchedCalls{CUPTI_DRIVER_TRACE_CBID_cuMemHostAlloc,
                                   CUPTI_DRIVER_TRACE_CBID_cuMemAllocHost_v2,
                                   CUPTI_DRIVER_TRACE_CBID_cuMemFreeHost,
                                   CUPTI_DRIVER_TRACE_CBID_cuMemHostRegister,
                                   CUPTI_DRIVER_TRACE_CBID_cuMemHostRegister_v2,
                                   CUPTI_DRIVER_TRACE_CBID_cuMemHostUnregister,
                                   CUPTI_DRIVER_TRACE_CBID_cuMemCreate,
                                   CUPTI_DRIVER_TRACE_CBID_cuMemRelease,
                                   CUPTI_DRIVER_TRACE_CBID_cuMemMap,
                                   CUPTI_DRIVER_TRACE_CBID_cuMemUnmap,
                                   CUPTI_DRIVER_TRACE_CBID_cuMemRetainAllocationHandle};

template <class Parameters>
const Parameters& parameters_of(const CUpti_CallbackData& call) {
  return *static_cast<const Parameters*>(call.functionParams);
}

bool succeeded(const CUpti_CallbackData& call) {
  return call.callbackSite == CUPTI_API_EXIT &&
         *static_cast<const CUresult*>(call.functionReturnValue) == CUDA_SUCCESS;
}

void note_free(Watcher& books, const CUpti_CallbackData& call, const void* begin) {
  using Pin = PinBook::Pin;
  std::uint64_t& from_entry = *call.correlationData;
  if (call.callbackSite == CUPTI_API_ENTER) {
    from_entry = 0;
    if (auto pin = books.begin_free(address_of(begin)))
      from_entry = address_of(new Pin(std::move(*pin)));
  } else if (const std::unique_ptr<Pin> pin{static_cast<Pin*>(pointer_to(from_entry))}) {
    books.end_free(*pin, succeeded(call), call.context);
  }
}

void note_virtual_memory(Watcher& books, CUpti_CallbackId id, const CUpti_CallbackData& call) {
  // As for a free, what ends is noted before the driver can give it to another thread.
  const bool entering = call.callbackSite == CUPTI_API_ENTER;
  if (id == CUPTI_DRIVER_TRACE_CBID_cuMemRelease && entering) {
    books.change(
        [&](PinBook& book) { book.release(parameters_of<cuMemRelease_params>(call).handle); });
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemUnmap && entering) {
    const auto& unmap = parameters_of<cuMemUnmap_params>(call);
    books.change([&](PinBook& book) { book.unmap({unmap.ptr, unmap.size}); });
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemMap && succeeded(call)) {
    const auto& map = parameters_of<cuMemMap_params>(call);
    books.change([&](PinBook& book) { book.map(map.ptr, map.handle); });
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemRetainAllocationHandle && succeeded(call)) {
    const auto& retain = parameters_of<cuMemRetainAllocationHandle_params>(call);
    books.change([&](PinBook& book) { book.retain(*retain.handle); });
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemCreate && succeeded(call)) {
    const auto& create = parameters_of<cuMemCreate_params>(call);
    if (create.prop->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
      books.note_handle(*create.handle, create.size);
    }
  }
}

void note_call(Watcher& books, CUpti_CallbackId id, const CUpti_CallbackData& call) {
  switch (id) {
    // The parameters of each pair begin alike.
    case CUPTI_DRIVER_TRACE_CBID_cuMemHostAlloc:
    case CUPTI_DRIVER_TRACE_CBID_cuMemAllocHost_v2:
      if (const auto& made = parameters_of<cuMemAllocHost_v2_params>(call); succeeded(call)) {
        books.note_pin(WatchTag::allocated, {address_of(*made.pp), made.bytesize}, call.context);
      }
      return;
    case CUPTI_DRIVER_TRACE_CBID_cuMemHostRegister:
    case CUPTI_DRIVER_TRACE_CBID_cuMemHostRegister_v2:
      if (const auto& given = parameters_of<cuMemHostRegister_v2_params>(call);
          succeeded(call) && (given.Flags & CU_MEMHOSTREGISTER_IOMEMORY) == 0) {
        books.note_pin(WatchTag::registered, {address_of(given.p), given.bytesize}, call.context);
      }
      return;
    case CUPTI_DRIVER_TRACE_CBID_cuMemFreeHost:
    case CUPTI_DRIVER_TRACE_CBID_cuMemHostUnregister:
      note_free(books, call, parameters_of<cuMemFreeHost_params>(call).p);
      return;
    default:
      note_virtual_memory(books, id, call);
  }
}

void CUPTIAPI on_event(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                       const void* data) try {
  Watcher* books = watcher.load();
  if (books == nullptr) return;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
    note_call(*books, id, *static_cast<const CUpti_CallbackData*>(data));
  } else if (!os::exiting()) {
    const void* context = static_cast<const CUpti_ResourceData*>(data)->context;
    books->change([&](PinBook& book) { book.end_context(context); });
  }
} catch (const std::exception& error) {
  static std::atomic<bool> warned{false};
  if (!warned.exchange(true)) warn(error.what());
}

/// The program's own copy first, since two would not know of each other's subscriber.
void* load_cupti() {
  for (const int flags : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
    for (const char* name :
         {"libcupti.so.13", "libcupti.so.12", "libcupti.so", "/usr/local/cuda/lib64/libcupti.so",
          "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so"}) {
      if (void* library = ::dlopen(name, flags)) return library;
    }
  }
  return nullptr;
}

/// Returns what prevented it, or nothing.
std::string subscribe() {
  void* library = load_cupti();
  if (library == nullptr) return "libcupti.so was not found";
  auto* join = reinterpret_cast<decltype(cuptiSubscribe)*>(::dlsym(library, "cuptiSubscribe"));
  auto* enable =
      reinterpret_cast<decltype(cuptiEnableCallback)*>(::dlsym(library, "cuptiEnableCallback"));
  if (join == nullptr || enable == nullptr) return "libcupti.so lacks the callback API";
  CUpti_SubscriberHandle subscriber = nullptr;
  CUptiResult result = join(&subscriber, on_event, nullptr);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    return "A profiler holds CUPTI, which takes only one subscriber";
  }
  if (result == CUPTI_SUCCESS) {
    result = enable(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  }
  for (const auto call : kWatchedCalls) {
    if (result == CUPTI_SUCCESS) result = enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, call);
  }
  return result == CUPTI_SUCCESS ? ""
                                 : concat("CUPTI failed with error ", static_cast<int>(result));
}

bool preload_watches() {
  void* ask = ::dlsym(RTLD_DEFAULT, "pinledger_preload_watches");
  return ask != nullptr && reinterpret_cast<bool (*)()>(ask)();
}

}  // namespace
}  // namespace pinledger::watch

// NOLINTNEXTLINE(readability-identifier-naming): the driver looks for this name
extern "C" [[gnu::visibility("default")]] int InitializeInjection() try {
  using namespace pinledger;
  const char* folder = ::secure_getenv(ledger::kWatchFolderVariable);
  if (folder == nullptr || watch::watcher != nullptr || watch::preload_watches()) return 1;
  watch::watcher = new watch::Watcher(folder, watch::subscribe());
  os::set_exit_task([] {
    try {
      watch::watcher.load()->end();
    } catch (const std::exception& error) {
      warn(error.what());
    }
  });
  os::notice_exit_first();
  watch::call_at_end_of_python([] { watch::watcher.load()->end_work(); });
  return 1;
} catch (const std::exception& error) {
  pinledger::warn(error.what());
  return 1;
}
