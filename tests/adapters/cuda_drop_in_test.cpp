// The CUDA runtime won't run on the stand-in driver, so this has its own two calls of it.
#include <cuda_runtime_api.h>

#include <set>

#include "support/pool_test.hpp"

namespace {

struct Runtime {
  std::set<void*> blocks;
  cudaError_t last_error = cudaSuccess;
} runtime;

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
cudaError_t cudaHostAlloc(void** out, size_t bytes, unsigned /*flags*/) {
  if (out == nullptr) return runtime.last_error = cudaErrorInvalidValue;
  if (bytes > SIZE_MAX / 8) return runtime.last_error = cudaErrorMemoryAllocation;
  *out = bytes > 0 ? *runtime.blocks.insert(std::malloc(bytes)).first : nullptr;
  return cudaSuccess;
}

// NOLINTNEXTLINE(readability-identifier-naming)
cudaError_t cudaFreeHost(void* block) {
  if (block != nullptr && runtime.blocks.erase(block) == 0) return cudaErrorInvalidValue;
  std::free(block);
  return cudaSuccess;
}

#include "pinledger/cuda_drop_in.h"
#include "pinledger/drop_in_pool.hpp"

extern "C" cudaError_t allocate_from_c(void** block, size_t bytes);
extern "C" cudaError_t free_from_c(void* block);
std::shared_ptr<float> allocate_from_cpp17(std::size_t count);

namespace pinledger::test {
namespace {

using CudaDropIn = AnyDriverTest;

std::uint64_t live_bytes_of(const std::string& name) {
  return drop_in_pool().tags().at(static_cast<std::size_t>(drop_in_pool().tag(name))).live_bytes;
}

TEST_F(CudaDropIn, BlocksAreTaggedByFileAndLineInEachLanguage) {
  void* from_c = nullptr;
  ASSERT_EQ(allocate_from_c(&from_c, 100), cudaSuccess);
  auto from_cpp = allocate_from_cpp17(2000);
  EXPECT_EQ(live_bytes_of("plain_c_program.c:4"), 100);
  EXPECT_EQ(live_bytes_of("plain_cpp17_program.cpp:10"), 8000);
  EXPECT_EQ(address_of(from_c) % 512, 0);
  EXPECT_EQ(address_of(from_cpp.get()) % 4096, 0);
  EXPECT_EQ(free_from_c(from_c), cudaSuccess);
  from_cpp.reset();
  EXPECT_EQ(drop_in_pool().stats().live_bytes, 0);
}

TEST_F(CudaDropIn, ALongFileNameKeepsItsLine) {
  void* block = nullptr;
  ASSERT_EQ(pinledger_drop_in_alloc(9, std::string(300, 'f').c_str(), 77, &block), PINLEDGER_OK);
  EXPECT_THAT(drop_in_pool().tags().back().name, testing::EndsWith("ff:77"));
  EXPECT_EQ(cudaFreeHost(block), cudaSuccess);
}

TEST_F(CudaDropIn, AFreeStraightAfterACopyOnAnyGpuIsSafe) {
  select_gpu(gpu_count() - 1);
  const OwnStream stream;
  const DeviceMemory device(1_MiB);
  drop_in_pool().reserve(16_MiB);
  const Kernel kernel(stream);
  for (char value = 'a'; value < 'k'; ++value) {
    char* block = nullptr;
    ASSERT_EQ(cudaHostAlloc(&block, 1_MiB, cudaHostAllocPortable), cudaSuccess);
    std::memset(block, value, 1_MiB);
    if (value == 'a') device.copy_from(block, stream);
    select_gpu(0);
    ASSERT_EQ(cudaFreeHost(block), cudaSuccess);
  }
  kernel.end();
  select_gpu(gpu_count() - 1);
  EXPECT_TRUE(device.is_filled_with('a', stream));
}

TEST_F(CudaDropIn, ALoopReusesItsSlabs) {
  select_gpu(0);
  for (int round = 0; round < 500; ++round) {
    void* block = nullptr;
    ASSERT_EQ(cudaMallocHost(&block, 1_MiB), cudaSuccess);
    ASSERT_EQ(cudaFreeHost(block), cudaSuccess);
  }
  EXPECT_LE(drop_in_pool().stats().reserved_bytes, 64_MiB);
}

TEST_F(CudaDropIn, OtherFlagsAndPointersGoOnToCuda) {
  const std::uint64_t misuses = drop_in_pool().stats().misuses;
  std::array<void*, 3> blocks{};
  EXPECT_EQ(cudaHostAlloc(&blocks[0], 10, cudaHostAllocWriteCombined), cudaSuccess);
  EXPECT_EQ(cudaMallocHost(&blocks[1], 10, 0x80), cudaSuccess);
  EXPECT_EQ(cudaMallocHost(&blocks[2], 0), cudaSuccess);
  EXPECT_EQ(runtime.blocks, (std::set{blocks[0], blocks[1]}));
  for (void* block : blocks) EXPECT_EQ(cudaFreeHost(block), cudaSuccess);
  EXPECT_THAT(runtime.blocks, IsEmpty());
  EXPECT_EQ(cudaMallocHost(nullptr, 10), cudaErrorInvalidValue);
  EXPECT_EQ(drop_in_pool().stats().misuses, misuses);
}

TEST_F(CudaDropIn, FailuresAreCudasErrorsAndTheLogSaysWhy) {
  char* block = nullptr;
  EXPECT_EQ(cudaMallocHost(&block, 4096_GiB), cudaErrorMemoryAllocation);
  EXPECT_EQ(runtime.last_error, cudaErrorMemoryAllocation);
  ASSERT_EQ(cudaMallocHost(&block, 1000), cudaSuccess);
  EXPECT_EQ(cudaFreeHost(block + 1), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFreeHost(block), cudaSuccess);
  EXPECT_EQ(cudaFreeHost(block), cudaErrorInvalidValue);
  EXPECT_THAT(log_.lines(), ElementsAre(HasSubstr("can't allocate"), HasSubstr("interior pointer"),
                                        HasSubstr("double free")));
}

}  // namespace
}  // namespace pinledger::test
