// Gives a PyTorch that has no CUDA just enough of it to pin: an accelerator whose pinned memory
// comes from the CUDA host allocator, a stock one of those, and streams whose id is their handle.
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "../../python/pinledger/torch_adapter/releases.hpp"

// Before 2.11 the adapter calls this, in the library libc10_cuda.so.
namespace c10::cuda {
struct CUDAStream {
  [[nodiscard]] void* stream() const;
  Stream own;
};
void* CUDAStream::stream() const {
  return reinterpret_cast<void*>(own.id());  // NOLINT(performance-no-int-to-ptr)
}
}  // namespace c10::cuda

namespace {

c10::Stream stream_of(void* handle) {
  return c10::Stream(c10::Stream::UNSAFE, {at::kCUDA, 0}, reinterpret_cast<c10::StreamId>(handle));
}

at::HostAllocator& host_allocator() { return *at::getHostAllocator(at::kCUDA); }

struct Hooks : at::PrivateUse1HooksInterface {
  [[nodiscard]] at::Allocator* getPinnedMemoryAllocator() const override {
    return &host_allocator();
  }
  [[nodiscard]] bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return true; }
};

c10::Stream current_stream = stream_of(nullptr);

struct Guard : c10::impl::DeviceGuardImplInterface {
  [[nodiscard]] c10::DeviceType type() const override { return at::kCUDA; }
  [[nodiscard]] c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  [[nodiscard]] c10::Device getDevice() const override { return {at::kCUDA, 0}; }
  [[nodiscard]] c10::Device exchangeDevice(c10::Device device) const override { return device; }
  void setDevice(c10::Device /*device*/) const override {}
  void uncheckedSetDevice(c10::Device /*device*/) const noexcept override {}
  [[nodiscard]] c10::Stream exchangeStream(c10::Stream stream) const override { return stream; }
  [[nodiscard]] c10::Stream getStream(c10::Device /*device*/) const noexcept override {
    return current_stream;
  }
#if PINLEDGER_TORCH_RELEASE >= 211
  [[nodiscard]] void* getStreamNativeHandle(const c10::Stream stream) const override {
    return c10::cuda::CUDAStream{stream}.stream();
  }
#endif
};

struct StockAllocator : at::HostAllocator {
  at::DataPtr allocate(std::size_t bytes) override {
    void* block = std::malloc(bytes);
    return {block, block, std::free, at::kCPU};
  }
  void copy_data(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) const override {}
  bool record_event(void* /*address*/, void* /*context*/, c10::Stream /*stream*/) override {
    ++recorded;
    return true;
  }
  void empty_cache() override {}
  at::HostStats get_stats() override { return {}; }
  void reset_accumulated_stats() override {}
  void reset_peak_stats() override {}
#if PINLEDGER_TORCH_RELEASE >= 211
  void begin_allocate_to_pool(c10::MempoolId_t /*id*/,
                              std::function<bool(c10::Stream)> /*filter*/) override {}
  void end_allocate_to_pool(c10::MempoolId_t /*id*/) override {}
#endif
#if PINLEDGER_TORCH_RELEASE >= 214
  std::vector<at::HostSegmentInfo> get_segments() override { return segments; }
  void record_external_register(void* begin, std::size_t bytes) override {
    segments.push_back({reinterpret_cast<std::size_t>(begin), bytes});
  }
  void record_external_unregister(void* begin) override {
    std::erase_if(segments,
                  [&](auto& one) { return one.address == reinterpret_cast<std::size_t>(begin); });
  }
  std::vector<at::HostSegmentInfo> segments;
#endif

  int recorded = 0;
} stock;

}  // namespace

extern "C" {

void simulate_cuda() {
  c10::register_privateuse1_backend("simulated");
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  const c10::impl::DeviceGuardImplRegistrar registrar(at::kCUDA, new Guard);
  at::setHostAllocator(at::kCUDA, &stock);
}

/// What a non-blocking copy does after it is queued.
void record_copy(void* address, void* context, void* stream) {
  host_allocator().record_event(address, context, stream_of(stream));
}

int copies_recorded_by_stock() { return stock.recorded; }

#if PINLEDGER_TORCH_RELEASE >= 211
void begin_capture(void* stream) {
  current_stream = stream_of(stream);
  host_allocator().begin_allocate_to_pool(
      {1, 0}, [stream](c10::Stream current) { return current == stream_of(stream); });
}

void end_capture() { host_allocator().end_allocate_to_pool({1, 0}); }
#endif

#if PINLEDGER_TORCH_RELEASE >= 214
void record_history() {
  host_allocator().record_history(true, nullptr, 100,
                                  c10::CachingDeviceAllocator::RecordContext::NEVER, false);
}

std::size_t bytes_in_snapshot() {
  std::size_t bytes = 0;
  for (const at::HostSegmentInfo& segment : host_allocator().get_segments()) bytes += segment.size;
  return bytes;
}
#endif

void empty_cache() { host_allocator().empty_cache(); }

void reset_stats() {
  host_allocator().reset_accumulated_stats();
  host_allocator().reset_peak_stats();
}

void read_stats(at::Stat* active_bytes, at::Stat* allocated_bytes) {
  const at::HostStats stats = host_allocator().get_stats();
  *active_bytes = stats.*pinledger::torch::stat_names().block_bytes;
  *allocated_bytes = stats.*pinledger::torch::stat_names().slab_bytes;
}
}
