// What differs between the releases of PyTorch.
#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <dlfcn.h>

// Such as 208 for 2.8. The build gives it.
#ifndef PINLEDGER_TORCH_RELEASE
#define PINLEDGER_TORCH_RELEASE 211
#endif

struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace pinledger::torch {

/// The members of at::HostStats that count blocks in use, and the memory behind them.
template <class Stats>
struct StatNames {
  using Member = at::Stat Stats::*;
  Member blocks, block_bytes, slabs, slab_bytes;
};

template <class Stats = at::HostStats>
constexpr StatNames<Stats> stat_names() {
  if constexpr (requires { &Stats::active_bytes; }) {
    return {&Stats::active_requests, &Stats::active_bytes, &Stats::allocations,
            &Stats::allocated_bytes};
  } else {
    return {&Stats::allocation, &Stats::allocated_bytes, &Stats::segment, &Stats::reserved_bytes};
  }
}

#if PINLEDGER_TORCH_RELEASE >= 211

inline bool can_read_streams() { return true; }
inline CUstream_st* handle_of(c10::Stream stream) {
  return static_cast<CUstream_st*>(stream.native_handle());
}

#else

/// c10::cuda::CUDAStream::stream(), whose header would need CUDA's. That class holds just a Stream.
inline auto* stream_reader() {
  static auto* const kReader = [] {
    void* library = ::dlopen("libc10_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    return reinterpret_cast<CUstream_st* (*)(const c10::Stream*)>(
        library != nullptr ? ::dlsym(library, "_ZNK3c104cuda10CUDAStream6streamEv") : nullptr);
  }();
  return kReader;
}

inline bool can_read_streams() { return stream_reader() != nullptr; }
inline CUstream_st* handle_of(c10::Stream stream) { return stream_reader()(&stream); }

#endif

}  // namespace pinledger::torch
