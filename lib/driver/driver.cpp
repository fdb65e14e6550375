#include "driver/driver.hpp"

#include <dlfcn.h>

#include <pinledger/error.hpp>

#include "base/made_once.hpp"
#include "base/text.hpp"
#include "os/fork.hpp"
#include "os/memory.hpp"

namespace pinledger::driver {
namespace {

constexpr std::string_view kAdvice =
    ". Install NVIDIA driver 525 or later (in a container, pass the GPU in), or set "
    "fallback=pageable to run without pinned memory";

class Library {
 public:
  Library() {
    // Never closed: the driver's threads and exit handlers outlive any pool.
    void* handle = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      const char* reason = ::dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc
      problem_ = concat("the CUDA driver can't be loaded (", reason, ")");
      return;
    }
    lookup_ = reinterpret_cast<Lookup>(::dlsym(handle, "cuGetProcAddress_v2"));
#define PINLEDGER_LOAD_CALL(name, parameters) load(api_.name, #name);
    PINLEDGER_DRIVER_CALLS(PINLEDGER_LOAD_CALL)
#undef PINLEDGER_LOAD_CALL
    // The driver refuses a version that is newer than itself.
    api_.cuStreamGetCtx_v2 = reinterpret_cast<decltype(api_.cuStreamGetCtx_v2)>(
        find("cuStreamGetCtx", kGreenStreamsVersion));
    api_.cuCtxRecordEvent = reinterpret_cast<decltype(api_.cuCtxRecordEvent)>(
        find("cuCtxRecordEvent", kContextEventsVersion));
  }

  [[nodiscard]] void* find(const char* name, int version = kApiVersion) const {
    void* call = nullptr;
    if (lookup_ != nullptr) lookup_(name, &call, version, kLegacyStreamSemantics, nullptr);
    return call;
  }

  [[nodiscard]] const Api* api() const { return problem_.empty() ? &api_ : nullptr; }
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  using Lookup = Result (*)(const char*, void**, int, std::uint64_t, int*);

  template <class Call>
  void load(Call& call, const char* name) {
    call = reinterpret_cast<Call>(find(name));
    if (call == nullptr && problem_.empty()) {
      problem_ = concat("the CUDA driver is a stub, or older than CUDA 12.0: it lacks ", name);
    }
  }

  Lookup lookup_ = nullptr;
  Api api_;
  std::string problem_;
};

/// A forked child keeps its parent's, since it can't count on the dynamic loader's locks.
const Library& library() { return made_once<Library>(); }

}  // namespace

const Api* find_api() { return library().api(); }

const Api& api() {
  const Api* found = find_api();
  if (found == nullptr) throw Error(PINLEDGER_NO_DRIVER, concat(library().problem(), kAdvice));
  return *found;
}

void* find_call(const char* name) { return library().find(name); }

int initialize() {
  const Result result = api().cuInit(0);
  if (result == kDeinitialized || result == kNotPermitted) fail(result, "cuInit");
  if (result == kNotInitialized && fork_depth > 0) {
    throw Error(PINLEDGER_NO_DRIVER,
                "CUDA can't be used in a process forked after its parent used it. Start the "
                "process with exec or spawn, or set fallback=pageable");
  }
  int devices = 0;
  if (result == kSuccess) check(api().cuDeviceGetCount(&devices), "cuDeviceGetCount");
  if (devices > 0) return devices;
  throw Error(PINLEDGER_NO_DRIVER,
              concat("no GPU can be used: ",
                     describe(result == kSuccess ? kNoDevice : result, "cuInit"), kAdvice));
}

std::size_t alignment_for(std::size_t bytes) {
  return bytes >= os::page_size() ? os::page_size() : 512;
}

std::string describe(Result result, std::string_view call) {
  const char* name = nullptr;
  api().cuGetErrorName(result, &name);
  return concat(call, " failed with ", name != nullptr ? name : "error", " (", result, ")",
                result == kNotPermitted ? ", as it does in a host callback" : "");
}

void fail(Result result, std::string_view call) {
  throw Error(result == kDeinitialized ? PINLEDGER_EXITING : PINLEDGER_DRIVER_ERROR,
              describe(result, call));
}

void check_pin(Result result, std::string_view call) {
  // Which of these the driver gives when it can't pin depends on its version and the platform.
  if (result == kOutOfMemory || result == kInvalidValue || result == kOperatingSystem) {
    throw Error(PINLEDGER_PIN_REFUSED, describe(result, call));
  }
  check(result, call);
}

}  // namespace pinledger::driver
