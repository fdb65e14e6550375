#pragma once

#include <unordered_map>

#include "preload/contexts.hpp"
#include "preload/gpu_pools.hpp"
#include "watch/pin_book.hpp"

namespace pinledger::preload {

/// Answers cuMemHostAlloc and cuMemFreeHost from pools, and remembers what the driver would have
/// known of each block. Where a result is absent, the call must go on to the driver. Thread-safe.
class Server {
 public:
  struct Block {
    Range range;
    unsigned flags = 0;
    driver::Id id = 0;  ///< stands in for the driver's buffer id
    driver::ContextRef context;
    watch::Stack stack;  ///< null unless there is a record
  };

  std::optional<driver::Result> allocate(void** out, std::size_t bytes, unsigned flags,
                                         const KnownContext& context, watch::Stack stack);
  std::optional<driver::Result> free(Address begin);

  struct Found {
    std::optional<Block> block;
    bool is_unused = false;  ///< it is in a slab and in no block, so CUDA would not know it
  };
  [[nodiscard]] Found find(Address address);

  /// A byte that the driver itself has allocated, with the block's flags and in its context. The
  /// driver answers a call that is made with it as it would have for the block. Null on failure.
  void* twin_of(const Block& block);

  /// Frees the context's blocks, as its end does in CUDA, and returns them.
  std::vector<Block> end_context(const KnownContext& context);

 private:
  GpuPools pools_;
  std::mutex mutex_;
  std::unordered_map<Address, Block> blocks_;
  driver::Id last_id_ = driver::Id{1} << 62U;  // far above the driver's own
  std::mutex twins_mutex_;
  std::map<std::pair<driver::Id, unsigned>, void*> twins_;
};

}  // namespace pinledger::preload
