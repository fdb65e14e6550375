#include "preload/gpu_pools.hpp"

#include <dlfcn.h>

#include <filesystem>

#include <pinledger/drop_in_pool.h>

#include "base/cleanup.hpp"
#include "base/log.hpp"
#include "base/made_once.hpp"
#include "base/text.hpp"
#include "driver/driver.hpp"
#include "watch/python.hpp"

namespace pinledger::preload {
namespace {

constexpr const char* kPoolLibrary = "libpinledger.so.0";

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PINLEDGER_POOL_CALLS(X) \
  X(drop_in_pool)               \
  X(pool_create)                \
  X(alloc_aligned)              \
  X(free) X(free_after_all_work) X(find_block) X(trim) X(set_stack_source) X(last_error)
#define PINLEDGER_DECLARE_POOL_CALL(name) decltype(pinledger_##name)* name = nullptr;
#define PINLEDGER_LOAD_POOL_CALL(name)                                                       \
  calls.name = reinterpret_cast<decltype(calls.name)>(::dlsym(library, "pinledger_" #name)); \
  calls.is_whole = calls.is_whole && calls.name != nullptr;
// NOLINTEND(bugprone-macro-parentheses)

struct PoolCalls {
  PINLEDGER_POOL_CALLS(PINLEDGER_DECLARE_POOL_CALL)
  bool is_whole = false;
};

/// Holds the text of the Python lines until this thread's allocation returns.
thread_local profile::Stack* lines_of_allocation = nullptr;

std::size_t give_python_lines(pinledger_frame* frames, std::size_t most, void* /*user*/) try {
  if (lines_of_allocation == nullptr) return 0;
  profile::Stack& lines = *std::exchange(lines_of_allocation, nullptr);
  lines = watch::python_lines();
  const std::size_t count = std::min(most, lines.size());
  std::ranges::transform(std::span(lines).first(count), frames, [](const profile::Frame& line) {
    return pinledger_frame{line.identity.c_str(), line.file.c_str(),
                           static_cast<std::uint32_t>(line.spot)};
  });
  return count;
} catch (const std::bad_alloc&) {
  return 0;
}

void* open_own_copy() {
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(&open_own_copy), &self);
  return ::dlopen(std::filesystem::path(self.dli_fname).replace_filename(kPoolLibrary).c_str(),
                  RTLD_NOW);
}

PoolCalls load_pool_calls() {
  // The program's copy first, so that the process has one drop-in pool.
  void* programs = ::dlopen(kPoolLibrary, RTLD_NOW | RTLD_NOLOAD);
  void* library = programs != nullptr ? programs : open_own_copy();
  PoolCalls calls{.is_whole = library != nullptr};
  if (library != nullptr) {
    PINLEDGER_POOL_CALLS(PINLEDGER_LOAD_POOL_CALL)
  }
  if (!calls.is_whole) {
    const char* reason = ::dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc
    warn(concat("nothing is served in this process: ",
                reason != nullptr ? reason : "its libpinledger.so.0 lacks a function"));
  } else if (programs == nullptr && watch::has_python()) {
    // The Python package has a faster source, which it sets when it is imported.
    calls.set_stack_source(give_python_lines, nullptr);
  }
  return calls;
}

struct PoolLibrary {
  PoolCalls calls = load_pool_calls();
};

const PoolCalls& pool_calls() { return made_once<PoolLibrary>().calls; }

/// A CUresult has no room for the cause.
int logged(int status) {
  if (status != PINLEDGER_OK && status != PINLEDGER_EXITING) warn(pool_calls().last_error());
  return status;
}

int allocate_from(pinledger_pool* pool, std::size_t bytes, void** out) {
  profile::Stack lines;
  lines_of_allocation = &lines;
  const Cleanup forget_lines([] { lines_of_allocation = nullptr; });
  return logged(pool_calls().alloc_aligned(pool, bytes, driver::alignment_for(bytes), 0, out));
}

}  // namespace

std::optional<int> GpuPools::allocate(int device, std::size_t bytes, void** out) {
  if (static_cast<std::size_t>(device) >= kMostGpus || !pool_calls().is_whole) return std::nullopt;
  pinledger_pool* pool = gpus_.at(static_cast<std::size_t>(device)).pool;
  return pool != nullptr ? allocate_from(pool, bytes, out) : allocate_first(device, bytes, out);
}

std::optional<int> GpuPools::allocate_first(int device, std::size_t bytes, void** out) {
  const std::lock_guard lock(making_);
  Gpu& gpu = gpus_.at(static_cast<std::size_t>(device));
  if (gpu.pool != nullptr) return allocate_from(gpu.pool, bytes, out);
  if (gpu.has_none) return std::nullopt;
  if (!knows_owner_of_drop_in_) {
    // It takes the current GPU, unless an adapter has used it before or an option says otherwise.
    pinledger_pool* drop_in = nullptr;
    if (const int status = logged(pool_calls().drop_in_pool(&drop_in))) return status;
    const std::optional<int> status = try_pool(drop_in, device, bytes, out);
    knows_owner_of_drop_in_ = status.value_or(PINLEDGER_OK) == PINLEDGER_OK;
    if (status) return status;
  }
  if (gpu.made == nullptr) {
    const std::string options = concat("name=drop-in-gpu", device, ",device=", device,
                                       ",backing=auto,fork=share,on_busy_gpu=grow");
    if (const int status = logged(pool_calls().pool_create(options.c_str(), &gpu.made))) {
      return status;
    }
  }
  const std::optional<int> status = try_pool(gpu.made, device, bytes, out);
  gpu.has_none = !status;
  if (gpu.has_none) {
    warn(concat("cudaHostAlloc is not served on GPU ", device,
                ": PINLEDGER_OPTIONS gives the pools another device, or pageable memory"));
  }
  return status;
}

std::optional<int> GpuPools::try_pool(pinledger_pool* pool, int device, std::size_t bytes,
                                      void** out) {
  list(pool);
  if (const int status = allocate_from(pool, bytes, out)) return status;
  int owner = 0;
  const bool is_pinned = driver::api().cuPointerGetAttribute(&owner, driver::kPointerDevice,
                                                             address_of(*out)) == driver::kSuccess;
  if (is_pinned && owner < 0) owner = device;  // memory from cuMemCreate, which outlasts any reset
  if (is_pinned && static_cast<std::size_t>(owner) < kMostGpus) {
    std::atomic<pinledger_pool*>& owners = gpus_.at(static_cast<std::size_t>(owner)).pool;
    if (owners == nullptr) owners = pool;
  }
  if (is_pinned && owner == device) return PINLEDGER_OK;
  pool_calls().free(pool, std::exchange(*out, nullptr));
  return std::nullopt;
}

void GpuPools::list(pinledger_pool* pool) {
  *std::ranges::find_if(listed_, [&](pinledger_pool* one) { return !one || one == pool; }) = pool;
}

std::optional<GpuPools::Place> GpuPools::find(Address address) const {
  for (pinledger_pool* pool : listed_) {
    if (pool == nullptr) break;
    void* begin = nullptr;
    std::size_t bytes = 0;
    const int status = pool_calls().find_block(pool, pointer_to(address), &begin, &bytes);
    if (status == PINLEDGER_FOREIGN_POINTER) continue;
    const Range block{address_of(begin), bytes};
    return Place{pool, block.contains(address) ? block : Range{}};
  }
  return std::nullopt;
}

bool GpuPools::free(pinledger_pool* pool, Address block) {
  return logged(pool_calls().free_after_all_work(pool, pointer_to(block))) == PINLEDGER_OK;
}

void GpuPools::trim(int device) {
  if (static_cast<std::size_t>(device) >= kMostGpus) return;
  if (pinledger_pool* pool = gpus_.at(static_cast<std::size_t>(device)).pool) {
    pool_calls().trim(pool, 0);
  }
}

}  // namespace pinledger::preload
