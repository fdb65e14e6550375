// The part of the CUDA driver's ABI that pinledger uses, as of CUDA 12.0. It is declared here so
// that the library builds with no CUDA Toolkit. A test compares it with cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st;
struct CUstream_st;
struct CUevent_st;
struct CUgraph_st;
struct CUuserObject_st;
struct CUmemPoolHandle_st;
// NOLINTEND(readability-identifier-naming)

namespace pinledger::driver {

using Result = int;
using Context = CUctx_st*;
using Stream = CUstream_st*;
using Event = CUevent_st*;
using Graph = CUgraph_st*;
using UserObject = CUuserObject_st*;
using MemoryPool = CUmemPoolHandle_st*;
using Id = unsigned long long;
using DeviceAddress = unsigned long long;
using MemoryHandle = unsigned long long;

inline constexpr int kApiVersion = 12000;
inline constexpr int kGreenStreamsVersion = 12050;
inline constexpr int kContextEventsVersion = 12050;
inline constexpr std::uint64_t kLegacyStreamSemantics = 1;

inline constexpr Result kSuccess = 0;
inline constexpr Result kInvalidValue = 1;
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kNotInitialized = 3;
inline constexpr Result kDeinitialized = 4;
inline constexpr Result kNoDevice = 100;
inline constexpr Result kInvalidContext = 201;
inline constexpr Result kOperatingSystem = 304;
inline constexpr Result kNotReady = 600;
inline constexpr Result kContextDestroyed = 709;
inline constexpr Result kAlreadyRegistered = 712;
inline constexpr Result kNotRegistered = 713;
inline constexpr Result kNotPermitted = 800;
inline constexpr Result kNotSupported = 801;
inline constexpr Result kCaptureImplicit = 906;

inline constexpr std::uintptr_t kLegacyStream = 1;
inline constexpr std::uintptr_t kPerThreadStream = 2;

inline constexpr unsigned kPortableAndMapped = 3;
inline constexpr unsigned kRegisterIoMemory = 4;
inline constexpr unsigned kRegisterReadOnly = 8;
inline constexpr int kPinnedAllocation = 1;
inline constexpr int kPointerHostAddress = 4;
inline constexpr int kPointerBufferId = 7;
inline constexpr int kPointerDevice = 9;
inline constexpr int kPointerRangeStart = 11;
inline constexpr int kPointerRangeSize = 12;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kWaitUntilAtLeast = 0;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr int kRelaxedCaptureMode = 2;
inline constexpr int kNotCapturing = 0;
inline constexpr int kCapturing = 1;
inline constexpr unsigned kUserObjectNoSync = 1;
inline constexpr unsigned kUserObjectMove = 1;
inline constexpr int kAttributeSameAddressForRegistered = 91;
inline constexpr int kAttributeHostRegister = 99;
inline constexpr int kAttributeVirtualMemory = 102;

struct MemoryLocation {
  static constexpr int kDevice = 1;
  static constexpr int kHost = 2;
  static constexpr int kHostNuma = 3;
  static constexpr int kNearestHostNuma = 4;
  int type = 0;
  int id = 0;

  [[nodiscard]] bool is_on_host() const { return type >= kHost && type <= kNearestHostNuma; }
};

struct MemoryProperties {
  int type = kPinnedAllocation;
  int handle_types = 0;
  MemoryLocation location;
  void* win32_metadata = nullptr;
  std::array<unsigned char, 8> flags{};
};

/// How the properties of a stream-ordered pool begin.
struct PoolProperties {
  int type = kPinnedAllocation;
  int handle_types = 0;
  MemoryLocation location;
};

struct MemoryAccess {
  MemoryLocation location;
  int flags = 3;  // read and write
};

// X(name, parameters)
#define PINLEDGER_DRIVER_CALLS(X)                                                        \
  X(cuInit, (unsigned))                                                                  \
  X(cuGetErrorName, (Result, const char**))                                              \
  X(cuDeviceGetCount, (int*))                                                            \
  X(cuDeviceGetAttribute, (int*, int, int))                                              \
  X(cuDeviceGetPCIBusId, (char*, int, int))                                              \
  X(cuDevicePrimaryCtxRetain, (Context*, int))                                           \
  X(cuDevicePrimaryCtxRelease, (int))                                                    \
  X(cuDevicePrimaryCtxGetState, (int, unsigned*, int*))                                  \
  X(cuCtxGetCurrent, (Context*))                                                         \
  X(cuCtxGetDevice, (int*))                                                              \
  X(cuCtxGetId, (Context, Id*))                                                          \
  X(cuCtxPushCurrent, (Context))                                                         \
  X(cuCtxPopCurrent, (Context*))                                                         \
  X(cuCtxSynchronize, ())                                                                \
  X(cuPointerGetAttribute, (void*, int, DeviceAddress))                                  \
  X(cuThreadExchangeStreamCaptureMode, (int*))                                           \
  X(cuMemHostAlloc, (void**, std::size_t, unsigned))                                     \
  X(cuMemFreeHost, (void*))                                                              \
  X(cuMemHostRegister, (void*, std::size_t, unsigned))                                   \
  X(cuMemHostUnregister, (void*))                                                        \
  X(cuMemAddressReserve, (DeviceAddress*, std::size_t, std::size_t, DeviceAddress, Id))  \
  X(cuMemAddressFree, (DeviceAddress, std::size_t))                                      \
  X(cuMemCreate, (MemoryHandle*, std::size_t, const MemoryProperties*, Id))              \
  X(cuMemRelease, (MemoryHandle))                                                        \
  X(cuMemMap, (DeviceAddress, std::size_t, std::size_t, MemoryHandle, Id))               \
  X(cuMemUnmap, (DeviceAddress, std::size_t))                                            \
  X(cuMemSetAccess, (DeviceAddress, std::size_t, const MemoryAccess*, std::size_t))      \
  X(cuStreamCreate, (Stream*, unsigned))                                                 \
  X(cuStreamDestroy, (Stream))                                                           \
  X(cuStreamSynchronize, (Stream))                                                       \
  X(cuStreamWaitValue32, (Stream, DeviceAddress, std::uint32_t, unsigned))               \
  X(cuStreamGetCtx, (Stream, Context*))                                                  \
  X(cuStreamGetId, (Stream, Id*))                                                        \
  X(cuStreamIsCapturing, (Stream, int*))                                                 \
  X(cuStreamGetCaptureInfo, (Stream, int*, std::uint64_t*, Graph*, void*, std::size_t*)) \
  X(cuEventCreate, (Event*, unsigned))                                                   \
  X(cuEventDestroy, (Event))                                                             \
  X(cuEventRecord, (Event, Stream))                                                      \
  X(cuEventQuery, (Event))                                                               \
  X(cuGraphCreate, (Graph*, unsigned))                                                   \
  X(cuGraphDestroy, (Graph))                                                             \
  X(cuGraphDebugDotPrint, (Graph, const char*, unsigned))                                \
  X(cuUserObjectCreate, (UserObject*, void*, void (*)(void*), unsigned, unsigned))       \
  X(cuUserObjectRelease, (UserObject, unsigned))                                         \
  X(cuGraphRetainUserObject, (Graph, UserObject, unsigned, unsigned))

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PINLEDGER_DECLARE_CALL(name, parameters) Result(*name) parameters = nullptr;

struct Api {
  PINLEDGER_DRIVER_CALLS(PINLEDGER_DECLARE_CALL)

  /// cuStreamGetCtx as of CUDA 12.5, which also gives the stream's green context. Null before.
  Result (*cuStreamGetCtx_v2)(Stream, Context*,
                              void**) = nullptr;  // NOLINT(readability-identifier-naming)
  /// Null before CUDA 12.5.
  Result (*cuCtxRecordEvent)(Context, Event) = nullptr;
};

}  // namespace pinledger::driver
