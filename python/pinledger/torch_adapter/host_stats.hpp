#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <mutex>

#include <pinledger/pinledger.h>

#include "releases.hpp"

namespace pinledger::torch {

/// torch.cuda.host_memory_stats(), from the pool's books, so that a call has nothing more to count.
/// It gives the pool's live blocks, and its slabs with what the previous allocator still holds.
/// Thread-safe.
class HostStats {
 public:
  at::HostStats read(const pinledger_stats& books, at::HostStats previous) {
    const std::lock_guard lock(mutex_);
    const at::HostStats now = since_the_start(books);
    if (reset_in_ != ::getpid()) at_reset_ = {};  // a forked child's own pool counts from zero
    // Its own figures for active blocks drift, so they are left out.
    at::HostStats stats = std::move(previous);
    stats.*kNames.blocks = stats.*kNames.block_bytes = {};
    for (const auto member : {kNames.blocks, kNames.block_bytes, kNames.slabs, kNames.slab_bytes}) {
      add(stats.*member, now.*member, at_reset_.*member);
    }
    add(stats.host_alloc_time, now.host_alloc_time, at_reset_.host_alloc_time);
    add(stats.host_free_time, now.host_free_time, at_reset_.host_free_time);
    stats.num_host_alloc = (stats.*kNames.slabs).allocated;
    stats.num_host_free = (stats.*kNames.slabs).freed;
    return stats;
  }

  void reset_accumulated(const pinledger_stats& books) {
    const std::lock_guard lock(mutex_);
    at_reset_ = since_the_start(books);
    reset_in_ = ::getpid();
  }

  void reset_peaks() {
    const std::lock_guard lock(mutex_);
    most_blocks_seen_ = most_slabs_seen_ = 0;
  }

 private:
  static constexpr auto kNames = stat_names();

  static at::Stat stat(std::uint64_t current, std::uint64_t peak, std::uint64_t added) {
    return {.current = static_cast<std::int64_t>(current),
            .peak = static_cast<std::int64_t>(peak),
            .allocated = static_cast<std::int64_t>(added),
            .freed = static_cast<std::int64_t>(added - std::min(added, current))};
  }

  static at::DurationStat duration(std::uint64_t count, std::uint64_t nanoseconds) {
    at::DurationStat microseconds;
    microseconds.count = static_cast<std::int64_t>(count);
    microseconds.total = static_cast<std::int64_t>(nanoseconds / 1000);
    return microseconds;
  }

  static void add(at::Stat& sum, const at::Stat& now, const at::Stat& at_reset) {
    sum.peak = std::max(sum.peak, sum.current + now.peak);
    sum.current += now.current;
    sum.allocated += now.allocated - at_reset.allocated;
    // A pinned range is live without having been allocated, which would make this fall.
    sum.freed += std::max<std::int64_t>(now.freed - at_reset.freed, 0);
  }

  static void add(at::DurationStat& sum, const at::DurationStat& now,
                  const at::DurationStat& at_reset) {
    sum.count += now.count - at_reset.count;
    sum.total += now.total - at_reset.total;
  }

  at::HostStats since_the_start(const pinledger_stats& books) {
    most_blocks_seen_ = std::max(most_blocks_seen_, books.live_blocks);
    most_slabs_seen_ = std::max(most_slabs_seen_, books.slabs);
    at::HostStats stats;
    stats.*kNames.blocks = stat(books.live_blocks, most_blocks_seen_, books.allocations);
    stats.*kNames.block_bytes =
        stat(books.live_bytes, books.peak_live_bytes, books.total_allocated_bytes);
    stats.*kNames.slabs = stat(books.slabs, most_slabs_seen_, books.pins);
    stats.*kNames.slab_bytes =
        stat(books.reserved_bytes, books.peak_reserved_bytes, books.total_pinned_bytes);
    stats.host_alloc_time = duration(books.pins, books.pin_nanoseconds);
    stats.host_free_time = duration(books.unpins, books.unpin_nanoseconds);
    return stats;
  }

  std::mutex mutex_;
  at::HostStats at_reset_;
  pid_t reset_in_ = 0;
  std::uint64_t most_blocks_seen_ = 0;
  std::uint64_t most_slabs_seen_ = 0;
};

}  // namespace pinledger::torch
