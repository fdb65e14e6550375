#include "preload/server.hpp"

#include "base/cleanup.hpp"
#include "heap/heap.hpp"

namespace pinledger::preload {
namespace {

/// A pressure callback may allocate. So may the first release's pools, which don't tell the preload
/// to step aside.
thread_local bool is_in_pool = false;

}  // namespace

std::optional<driver::Result> Server::allocate(void** out, std::size_t bytes, unsigned flags,
                                               const KnownContext& context, watch::Stack stack) {
  // A pool is owned by a primary context, and would make one beside the program's own.
  if (!context.is_primary || (flags & ~driver::kPortableAndMapped) != 0 ||
      bytes > heap::kLargestBlock || std::exchange(is_in_pool, true)) {
    return std::nullopt;
  }
  const Cleanup leave([] { is_in_pool = false; });
  void* begin = nullptr;
  const std::optional<int> status = pools_.allocate(context.device, bytes, &begin);
  switch (status.value_or(PINLEDGER_NO_DRIVER)) {
    case PINLEDGER_OK:
      break;
    case PINLEDGER_OVER_BUDGET:
    case PINLEDGER_OUT_OF_MEMORY:
    case PINLEDGER_PIN_REFUSED:
      return driver::kOutOfMemory;
    case PINLEDGER_BAD_OPTION:
    case PINLEDGER_SYSTEM_ERROR:
      return driver::kNotInitialized;  // to go on would ignore the budget that was meant
    default:
      return std::nullopt;  // the driver knows the exact error
  }
  const Range range{address_of(begin), bytes};
  Cleanup undo([&] { free(range.begin); });
  const std::lock_guard lock(mutex_);
  // The address may still be listed: <pinledger/cuda_drop_in.h> frees blocks without us.
  blocks_.insert_or_assign(range.begin,
                           Block{range, flags, ++last_id_, context.life, std::move(stack)});
  undo.cancel();
  *out = begin;
  return driver::kSuccess;
}

std::optional<driver::Result> Server::free(Address begin) {
  // Even a bad pointer into a slab must not reach the driver, which might free the whole slab.
  const auto place = pools_.find(begin);
  if (!place) return std::nullopt;
  if (driver::Context current = nullptr;
      driver::api().cuCtxGetCurrent(&current) == driver::kNotPermitted) {
    return driver::kNotPermitted;
  }
  std::unique_lock lock(mutex_);
  blocks_.erase(begin);
  lock.unlock();
  return GpuPools::free(place->pool, begin) ? driver::kSuccess : driver::kInvalidValue;
}

Server::Found Server::find(Address address) {
  const auto place = pools_.find(address);
  if (!place || place->block.bytes == 0) return {std::nullopt, place.has_value()};
  const std::lock_guard lock(mutex_);
  const auto listed = blocks_.find(place->block.begin);
  if (listed == blocks_.end() || listed->second.range != place->block) return {};
  return {listed->second};
}

void* Server::twin_of(const Block& block) {
  const driver::Api& calls = driver::api();
  // First, since it fails in a host callback, which must not wait for a pin.
  if (calls.cuCtxPushCurrent(block.context.handle) != driver::kSuccess) return nullptr;
  const Cleanup pop([&] {
    driver::Context popped = nullptr;
    calls.cuCtxPopCurrent(&popped);
  });
  const std::lock_guard lock(twins_mutex_);
  // Never freed, since that would wait for the GPU. It ends with its context.
  void*& twin = twins_[{block.context.id, block.flags}];
  if (twin == nullptr) {
    const driver::RelaxedCapture relaxed(calls);
    if (calls.cuMemHostAlloc(&twin, 1, block.flags) != driver::kSuccess) twin = nullptr;
  }
  return twin;
}

std::vector<Server::Block> Server::end_context(const KnownContext& context) {
  if (!context.is_primary) return {};
  std::vector<Block> ended;
  std::unique_lock lock(mutex_);
  std::erase_if(blocks_, [&](const auto& entry) {
    if (entry.second.context != context.life) return false;
    ended.push_back(entry.second);
    return true;
  });
  lock.unlock();
  std::erase_if(ended, [&](const Block& block) {
    const auto place = pools_.find(block.range.begin);
    return !place || place->block != block.range || !GpuPools::free(place->pool, block.range.begin);
  });
  pools_.trim(context.device);
  return ended;
}

}  // namespace pinledger::preload
