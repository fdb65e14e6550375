// Built once for each version of CCCL that is at hand.
#include "pinledger/cuda_resource.hpp"

#include <thrust/host_vector.h>

#include "pinledger/allocator.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

namespace mr = ::cuda::mr;

#if CCCL_VERSION >= 3001000
using SyncRef = mr::synchronous_resource_ref<mr::host_accessible, mr::device_accessible>;
using StreamRef = mr::resource_ref<mr::host_accessible, mr::device_accessible>;
void* allocate(SyncRef ref, std::size_t bytes) { return ref.allocate_sync(bytes, 4096); }
void free(SyncRef ref, void* block, std::size_t bytes) { ref.deallocate_sync(block, bytes, 4096); }
void* allocate(StreamRef ref, std::size_t bytes, Stream on) { return ref.allocate(on, bytes, 16); }
void free(StreamRef ref, void* block, std::size_t bytes, Stream on) {
  ref.deallocate(on, block, bytes, 16);
}
#else
using SyncRef = mr::resource_ref<mr::host_accessible, mr::device_accessible>;
using StreamRef = mr::async_resource_ref<mr::host_accessible, mr::device_accessible>;
void* allocate(SyncRef ref, std::size_t bytes) { return ref.allocate(bytes, 4096); }
void free(SyncRef ref, void* block, std::size_t bytes) { ref.deallocate(block, bytes, 4096); }
void* allocate(StreamRef ref, std::size_t bytes, Stream on) {
  return ref.allocate_async(bytes, 16, on);
}
void free(StreamRef ref, void* block, std::size_t bytes, Stream on) {
  ref.deallocate_async(block, bytes, 16, on);
}
#endif

using Cccl = AnyDriverTest;

TEST_F(Cccl, TheResourceWorksThroughAReference) {
  Pool pool;
  CudaResource resource(pool);
  void* block = allocate(resource, 100);
  EXPECT_EQ(address_of(block) % 4096, 0);
  EXPECT_EQ(pool.stats().live_bytes, 100);
  free(resource, block, 100);
  EXPECT_EQ(pool.stats().live_bytes, 0);
}

TEST_F(Cccl, ABlockFreedOnAStreamWaitsForIt) {
  select_gpu(0);
  Pool pool;
  CudaResource resource(pool);
  const OwnStream stream;
  void* block = allocate(resource, 1_MiB, stream);
  const Kernel kernel(stream);
  free(resource, block, 1_MiB, stream);
  EXPECT_EQ(pool.stats().pending_bytes, 1_MiB);
  kernel.end();
  stream.synchronize();
  EXPECT_EQ(pool.stats().pending_bytes, 0);
}

TEST_F(Cccl, AThrustVectorLivesInThePool) {
  Pool pool;
  thrust::host_vector<int, Allocator<int>> numbers(100, 7, Allocator<int>(pool));
  numbers.resize(1000, 8);
  EXPECT_EQ(numbers[99] + numbers[999], 15);
  EXPECT_EQ(pool.stats().live_bytes, numbers.capacity() * sizeof(int));
}

}  // namespace
}  // namespace pinledger::test
