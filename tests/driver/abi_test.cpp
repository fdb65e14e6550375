// lib/driver/api.hpp against the CUDA Toolkit's own header.
#include <gtest/gtest.h>

#include "driver/api.hpp"

#ifdef PINLEDGER_HAVE_CUDA
#include <cuda.h>
#endif

namespace pinledger::driver {
namespace {

TEST(DriverAbi, MatchesTheToolkitsHeader) {
#ifndef PINLEDGER_HAVE_CUDA
  GTEST_SKIP() << "there is no CUDA Toolkit";
#else
  const std::initializer_list<std::pair<long, long> > constants{
      {kSuccess, CUDA_SUCCESS},
      {kInvalidValue, CUDA_ERROR_INVALID_VALUE},
      {kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY},
      {kNotInitialized, CUDA_ERROR_NOT_INITIALIZED},
      {kDeinitialized, CUDA_ERROR_DEINITIALIZED},
      {kNoDevice, CUDA_ERROR_NO_DEVICE},
      {kInvalidContext, CUDA_ERROR_INVALID_CONTEXT},
      {kOperatingSystem, CUDA_ERROR_OPERATING_SYSTEM},
      {kNotReady, CUDA_ERROR_NOT_READY},
      {kContextDestroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED},
      {kAlreadyRegistered, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED},
      {kNotRegistered, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED},
      {kNotSupported, CUDA_ERROR_NOT_SUPPORTED},
      {kPointerBufferId, CU_POINTER_ATTRIBUTE_BUFFER_ID},
      {kPointerHostAddress, CU_POINTER_ATTRIBUTE_HOST_POINTER},
      {kPointerDevice, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL},
      {kPointerRangeStart, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR},
      {kPointerRangeSize, CU_POINTER_ATTRIBUTE_RANGE_SIZE},
      {kRegisterIoMemory, CU_MEMHOSTREGISTER_IOMEMORY},
      {MemoryLocation::kHost, CU_MEM_LOCATION_TYPE_HOST},
      {MemoryLocation::kNearestHostNuma, CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT},
      {offsetof(PoolProperties, type), offsetof(CUmemPoolProps, allocType)},
      {offsetof(PoolProperties, location), offsetof(CUmemPoolProps, location)},
      {kNonBlockingStream, CU_STREAM_NON_BLOCKING},
      {kWaitUntilAtLeast, CU_STREAM_WAIT_VALUE_GEQ},
      {kNotPermitted, CUDA_ERROR_NOT_PERMITTED},
      {kCaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT},
      {kLegacyStreamSemantics, CU_GET_PROC_ADDRESS_LEGACY_STREAM},
      {kLegacyStream, reinterpret_cast<long>(CU_STREAM_LEGACY)},
      {kPerThreadStream, reinterpret_cast<long>(CU_STREAM_PER_THREAD)},
      {kPortableAndMapped, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP},
      {kPortableAndMapped, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP},
      {kEventWithoutTiming, CU_EVENT_DISABLE_TIMING},
      {kRelaxedCaptureMode, CU_STREAM_CAPTURE_MODE_RELAXED},
      {kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE},
      {kCapturing, CU_STREAM_CAPTURE_STATUS_ACTIVE},
      {kUserObjectNoSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC},
      {kUserObjectMove, CU_GRAPH_USER_OBJECT_MOVE},
      {kAttributeSameAddressForRegistered,
       CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM},
      {kRegisterReadOnly, CU_MEMHOSTREGISTER_READ_ONLY},
      {kAttributeHostRegister, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED},
      {kAttributeVirtualMemory, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED},
      {MemoryLocation::kDevice, CU_MEM_LOCATION_TYPE_DEVICE},
      {MemoryLocation::kHostNuma, CU_MEM_LOCATION_TYPE_HOST_NUMA},
      {MemoryProperties{}.type, CU_MEM_ALLOCATION_TYPE_PINNED},
      {MemoryAccess{}.flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
      {sizeof(MemoryProperties), sizeof(CUmemAllocationProp)},
      {offsetof(MemoryProperties, location), offsetof(CUmemAllocationProp, location)},
      {offsetof(MemoryProperties, flags), offsetof(CUmemAllocationProp, allocFlags)},
      {sizeof(MemoryAccess), sizeof(CUmemAccessDesc)},
      {offsetof(MemoryAccess, flags), offsetof(CUmemAccessDesc, flags)},
  };
  int row = 0;
  for (const auto& [ours, theirs] : constants) EXPECT_EQ(ours, theirs) << "in row " << row++;
#endif
}

}  // namespace
}  // namespace pinledger::driver
