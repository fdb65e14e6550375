#include "heap/heap.hpp"

#include <vector>

namespace pinledger::heap {
namespace {

std::uint64_t at_least_zero(std::int64_t value) {
  return static_cast<std::uint64_t>(std::max<std::int64_t>(value, 0));
}

}  // namespace

template <class Work>
void Heap::with_cache(Work work) noexcept {
  try {
    work(caches_.mine());
  } catch (const std::bad_alloc&) {
    const std::lock_guard lock(reserve_mutex_);
    work(reserve_cache_);
  }
}

template <class Visit>
void Heap::for_each_cache(Visit visit) {
  caches_.for_each(visit);
  visit(reserve_cache_);
}

void* Heap::add_slab(Range slab, const Request* first) {
  map_.cover(slab);
  if (poisons_) os::poison(slab);
  if (first == nullptr || first->is_small()) {
    const ThreadCache* cache = caches_.peek();
    ranges_.add_slab(slab, cache != nullptr ? cache->choice : RangeAllocator::ArenaChoice{});
    return nullptr;
  }
  ThreadCache& cache = caches_.mine();
  return begin_large(cache, ranges_.add_slab(slab, cache.choice, first->cut()), *first);
}

bool Heap::remove_slab(Range slab) noexcept {
  if (!ranges_.remove_slab(slab.begin)) return false;
  if (poisons_) os::unpoison(slab);
  return true;
}

void* Heap::allocate(const Request& request) {
  ThreadCache& cache = caches_.mine();
  if (!request.is_small())
    return begin_large(cache, ranges_.allocate(request.cut(), cache.choice), request);
  const std::size_t size_class = class_of(request.bytes, request.alignment);
  FreeBlock block{};
  if (const std::lock_guard lock(cache.lock); !cache.pop(size_class, block, spans_)) return nullptr;
  return begin_life(cache, block, kSizeClasses[size_class].block_bytes, request.bytes,
                    request.stamp);
}

[[gnu::flatten]] void* Heap::allocate_large(std::size_t bytes, const Stamp& stamp) {
  ThreadCache& cache = caches_.mine();
  const Cut cut{round_up(bytes, kRangeUnit)};
  return begin_large(cache, ranges_.allocate(cut, cache.choice), {.bytes = bytes, .stamp = stamp});
}

void* Heap::begin_large(ThreadCache& cache, Extent* extent, const Request& request) noexcept {
  if (extent == nullptr) return nullptr;
  map_.set(extent->begin, PageMap::Entry(extent));
  return begin_life(cache, {extent->begin, &extent->slot}, extent->bytes(), request.bytes,
                    request.stamp);
}

[[gnu::flatten]] bool Heap::try_free_large(ThreadCache& cache, Extent* extent,
                                           Address address) noexcept {
  if (extent == nullptr || extent->begin != address || extent->slot.has_attachment()) return false;
  const std::optional<BlockInfo> info = extent->slot.end_life(BlockInfo());
  if (!info) return false;
  cache.counters.count_free(extent->bytes(), info->padding(), meter_);
  recycle_large(*extent);
  return true;
}

bool Heap::free(const Block& block) noexcept {
  const std::optional<BlockInfo> info = block.slot->end_life(BlockInfo());
  if (!info) return false;
  with_cache([&, padding = info->padding()](ThreadCache& cache) {
    cache.counters.count_free(block.bytes(), padding, meter_);
    recycle(cache, block);
  });
  return true;
}

bool Heap::make_pending(const Block& block) noexcept {
  const std::optional<BlockInfo> info = block.slot->end_life(BlockInfo::pending());
  if (!info) return false;
  with_cache([&, padding = info->padding()](ThreadCache& cache) {
    cache.counters.count_free(block.bytes(), padding, meter_);
    cache.counters.pending += static_cast<std::int64_t>(block.bytes());
  });
  return true;
}

void Heap::finish_pending(const Block& block) noexcept {
  block.slot->info.store(BlockInfo(), std::memory_order_release);
  with_cache([&](ThreadCache& cache) {
    cache.counters.pending -= static_cast<std::int64_t>(block.bytes());
    recycle(cache, block);
  });
}

void Heap::recycle(ThreadCache& cache, const Block& block) noexcept {
  const Span* span = block.home.span();
  if (span == nullptr) return recycle_large(*block.home.large_block());
  recycle_small(cache, *span, {block.address, block.slot});
}

void Heap::recycle_small(ThreadCache& cache, const Span& span, FreeBlock block) noexcept {
  if (poisons_) os::poison({block.address, span.block_bytes()});
  const std::lock_guard lock(cache.lock);
  cache.push(span.size_class(), block, spans_);
}

void Heap::recycle_large(Extent& extent) noexcept {
  if (poisons_) os::poison(extent.range());
  // Out of the map first: once the extent is free, another thread may put its own entry there.
  map_.set(extent.begin, {});
  ranges_.free(extent);
}

std::optional<Address> Heap::live_block_around(Address address) const {
  const auto place = ranges_.locate(address);
  if (!place) return std::nullopt;
  if (place->in_hole) return 0;
  Span* span = map_.get(address).span();
  const Block block = find(span != nullptr ? span->block_at(address).address : place->extent_begin);
  return block && block.slot->state() == State::live ? block.address : 0;
}

void Heap::drain_caches(Drain which) {
  const std::lock_guard lock(drain_mutex_);
  std::vector<ThreadCache*> chosen;
  std::vector<BiasedLock*> locks;
  for_each_cache([&](ThreadCache& cache) {
    if (which == Drain::idle_since_last_time) {
      const std::uint64_t calls = cache.counters.allocations + cache.counters.frees;
      if (std::exchange(cache.calls_at_last_survey, calls) != calls) return;
    }
    if (cache.cached_bytes() == 0) return;
    if (&cache == caches_.peek()) {
      const std::lock_guard own(cache.lock);
      cache.drain(spans_);
      return;
    }
    chosen.push_back(&cache);
    locks.push_back(&cache.lock);
  });
  if (!BiasedLock::seize(locks)) return;
  for (ThreadCache* cache : chosen) {
    cache->drain(spans_);
    cache->lock.give_back();
  }
}

Usage Heap::usage() noexcept {
  Usage usage{.free = ranges_.free_bytes() + spans_.free_bytes()};
  std::int64_t live = 0;
  std::int64_t padding = 0;
  std::int64_t pending = 0;
  std::int64_t unreported = 0;
  std::int64_t furthest_drop = 0;
  for_each_cache([&](const ThreadCache& cache) {
    const ThreadCounters& counters = cache.counters;
    const std::int64_t own = counters.live;
    live += own;
    padding += counters.padding;
    pending += counters.pending;
    unreported += std::clamp(own - counters.reported, -ThreadCounters::kReportEvery,
                             ThreadCounters::kReportEvery);
    furthest_drop =
        std::max(furthest_drop, std::min(counters.high - own, 2 * ThreadCounters::kReportEvery));
    usage.allocations += counters.allocations;
    usage.allocated_bytes += counters.allocated_bytes;
    usage.frees += counters.frees;
    usage.free += cache.cached_bytes();
  });
  meter_.raise_peak(meter_.level() + unreported + furthest_drop);
  usage.live = at_least_zero(live);
  usage.padding = at_least_zero(padding);
  usage.pending = at_least_zero(pending);
  usage.peak_live = at_least_zero(meter_.peak());
  return usage;
}

void Heap::reset_peak() noexcept {
  // A race with the cache's own thread can only keep one old high mark.
  for_each_cache(
      [](ThreadCache& cache) { cache.counters.high = std::int64_t{cache.counters.live}; });
  meter_.reset_peak();
}

void Heap::count_outside_bytes(std::int64_t change) noexcept {
  with_cache([&](ThreadCache& cache) { cache.counters.report(meter_); });
  meter_.add(change, change);
}

}  // namespace pinledger::heap
