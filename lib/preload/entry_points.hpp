// The driver's calls that are hooked. All others reach the driver as if there were no preload.
#pragma once

// X(symbol, the CUDA version that brought it, its method of Hooks, parameters, arguments)
// clang-format off
#define PINLEDGER_ENTRY_POINTS(X)                                                                  \
  X(cuInit, 2000, init, (unsigned a), (a))                                                         \
  X(cuDevicePrimaryCtxReset, 7000, reset_primary, (int a), (a))                                    \
  X(cuDevicePrimaryCtxReset_v2, 11000, reset_primary, (int a), (a))                                \
  X(cuDevicePrimaryCtxRelease, 7000, release_primary, (int a), (a))                                \
  X(cuDevicePrimaryCtxRelease_v2, 11000, release_primary, (int a), (a))                            \
  X(cuCtxDestroy, 2000, destroy_context, (Context a), (a))                                         \
  X(cuCtxDestroy_v2, 4000, destroy_context, (Context a), (a))                                      \
  X(cuMemHostAlloc, 2020, host_alloc, (void** a, size_t b, unsigned c), (a, b, c))                 \
  X(cuMemAllocHost_v2, 3020, alloc_host, (void** a, size_t b), (a, b))                             \
  X(cuMemFreeHost, 2000, free_host, (void* a), (a))                                                \
  X(cuMemHostRegister, 4000, host_register, (void* a, size_t b, unsigned c), (a, b, c))            \
  X(cuMemHostRegister_v2, 6050, host_register, (void* a, size_t b, unsigned c), (a, b, c))         \
  X(cuMemHostUnregister, 4000, host_unregister, (void* a), (a))                                    \
  X(cuMemHostGetFlags, 2030, host_flags, (unsigned* a, void* b), (a, b))                           \
  X(cuMemGetAddressRange_v2, 3020, address_range,                                                  \
    (DeviceAddress* a, size_t* b, DeviceAddress c), (a, b, c))                                     \
  X(cuPointerGetAttribute, 4000, attribute, (void* a, int b, DeviceAddress c), (a, b, c))          \
  X(cuPointerGetAttributes, 7000, attributes,                                                      \
    (unsigned a, int* b, void** c, DeviceAddress d), (a, b, c, d))                                 \
  X(cuMemCreate, 10020, create,                                                                    \
    (MemoryHandle* a, size_t b, const MemoryProperties* c, Id d), (a, b, c, d))                    \
  X(cuMemRetainAllocationHandle, 11000, retain, (MemoryHandle* a, void* b), (a, b))                \
  X(cuMemRelease, 10020, release, (MemoryHandle a), (a))                                           \
  X(cuMemMap, 10020, map,                                                                          \
    (DeviceAddress a, size_t b, size_t c, MemoryHandle d, Id e), (a, b, c, d, e))                  \
  X(cuMemUnmap, 10020, unmap, (DeviceAddress a, size_t b), (a, b))                                 \
  X(cuMemPoolCreate, 11020, create_pool, (MemoryPool* a, const PoolProperties* b), (a, b))         \
  X(cuMemGetDefaultMemPool, 13000, get_pool, (MemoryPool* a, MemoryLocation* b, int c), (a, b, c)) \
  X(cuMemGetMemPool, 13000, get_pool, (MemoryPool* a, MemoryLocation* b, int c), (a, b, c))        \
  X(cuMemPoolDestroy, 11020, destroy_pool, (MemoryPool a), (a))                                    \
  X(cuMemAllocFromPoolAsync, 11020, alloc_async,                                                   \
    (DeviceAddress* a, size_t b, MemoryPool c, Stream d), (a, b, c, d))                            \
  X(cuMemAllocFromPoolAsync_ptsz, 11020, alloc_async,                                              \
    (DeviceAddress* a, size_t b, MemoryPool c, Stream d), (a, b, c, d))                            \
  X(cuMemFreeAsync, 11020, free_async, (DeviceAddress a, Stream b), (a, b))                        \
  X(cuMemFreeAsync_ptsz, 11020, free_async, (DeviceAddress a, Stream b), (a, b))                   \
  X(cuMemFree_v2, 3020, free, (DeviceAddress a), (a))

// The calls that hand out the others. They have no method of Hooks.
#define PINLEDGER_LOOKUP_POINTS(X)                                                                 \
  X(cuGetProcAddress, 11030, lookup,                                                               \
    (const char* a, void** b, int c, std::uint64_t d), (a, b, c, d))                               \
  X(cuGetProcAddress_v2, 12000, lookup,                                                            \
    (const char* a, void** b, int c, std::uint64_t d, int* e), (a, b, c, d, e))
// clang-format on
