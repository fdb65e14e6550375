// What libpinledger_preload.so asks of libpinledger_hooks.so. The first is in every process and
// needs only libc. It loads the second when the process first calls the driver.
#pragma once

#include "driver/api.hpp"

namespace pinledger::preload {

using driver::DeviceAddress;
using driver::MemoryHandle;
using driver::MemoryLocation;
using driver::MemoryPool;
using driver::MemoryProperties;
using driver::Result;

/// Makes the call that the program asked for, in the driver or in the next preloaded library.
template <class... Arguments>
using Next = Result (*)(Arguments...);

/// Each takes the place of one call of the driver's. All are thread-safe, and none throws.
class Hooks {
 public:
  /// The process has begun to use CUDA.
  virtual void start() = 0;
  /// An adapter has allocated a block from a pool, or with no bytes is about to free it.
  virtual void note_block(const void* block, std::size_t bytes) = 0;

  virtual Result init(Next<unsigned> next, unsigned flags) = 0;
  virtual Result reset_primary(Next<int> next, int device) = 0;
  virtual Result release_primary(Next<int> next, int device) = 0;
  virtual Result destroy_context(Next<driver::Context> next, driver::Context context) = 0;

  virtual Result host_alloc(Next<void**, std::size_t, unsigned> next, void** out, std::size_t bytes,
                            unsigned flags) = 0;
  virtual Result alloc_host(Next<void**, std::size_t> next, void** out, std::size_t bytes) = 0;
  virtual Result free_host(Next<void*> next, void* begin) = 0;
  virtual Result host_register(Next<void*, std::size_t, unsigned> next, void* begin,
                               std::size_t bytes, unsigned flags) = 0;
  virtual Result host_unregister(Next<void*> next, void* begin) = 0;

  virtual Result host_flags(Next<unsigned*, void*> next, unsigned* out, void* pointer) = 0;
  virtual Result address_range(Next<DeviceAddress*, std::size_t*, DeviceAddress> next,
                               DeviceAddress* begin, std::size_t* bytes, DeviceAddress address) = 0;
  virtual Result attribute(Next<void*, int, DeviceAddress> next, void* out, int which,
                           DeviceAddress address) = 0;
  virtual Result attributes(Next<unsigned, int*, void**, DeviceAddress> next, unsigned count,
                            int* which, void** out, DeviceAddress address) = 0;

  virtual Result create(Next<MemoryHandle*, std::size_t, const MemoryProperties*, driver::Id> next,
                        MemoryHandle* out, std::size_t bytes, const MemoryProperties* properties,
                        driver::Id flags) = 0;
  virtual Result retain(Next<MemoryHandle*, void*> next, MemoryHandle* out, void* pointer) = 0;
  virtual Result release(Next<MemoryHandle> next, MemoryHandle handle) = 0;
  virtual Result map(Next<DeviceAddress, std::size_t, std::size_t, MemoryHandle, driver::Id> next,
                     DeviceAddress begin, std::size_t bytes, std::size_t offset,
                     MemoryHandle handle, driver::Id flags) = 0;
  virtual Result unmap(Next<DeviceAddress, std::size_t> next, DeviceAddress begin,
                       std::size_t bytes) = 0;

  virtual Result create_pool(Next<MemoryPool*, const driver::PoolProperties*> next, MemoryPool* out,
                             const driver::PoolProperties* properties) = 0;
  virtual Result get_pool(Next<MemoryPool*, MemoryLocation*, int> next, MemoryPool* out,
                          MemoryLocation* location, int type) = 0;
  virtual Result destroy_pool(Next<MemoryPool> next, MemoryPool pool) = 0;
  virtual Result alloc_async(Next<DeviceAddress*, std::size_t, MemoryPool, driver::Stream> next,
                             DeviceAddress* out, std::size_t bytes, MemoryPool pool,
                             driver::Stream stream) = 0;
  virtual Result free_async(Next<DeviceAddress, driver::Stream> next, DeviceAddress begin,
                            driver::Stream stream) = 0;
  virtual Result free(Next<DeviceAddress> next, DeviceAddress begin) = 0;

 protected:
  ~Hooks() = default;
};

inline constexpr const char* kHooksLibrary = "libpinledger_hooks.so";
inline constexpr const char* kHooksFunction = "pinledger_hooks";
/// `watches` is false if CUPTI keeps the books of this process.
using HooksFunction = Hooks* (*)(bool watches);

}  // namespace pinledger::preload
