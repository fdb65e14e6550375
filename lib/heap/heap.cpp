#include "heap/heap.hpp"

#include <thread>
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

/// Calls work(cache), with its lock held, for each cache for which choose(cache) is true.
template <class Choose, class Work>
void Heap::seize_caches(Choose choose, Work work) {
  const std::lock_guard lock(seize_mutex_);
  std::vector<ThreadCache*> chosen;
  std::vector<BiasedLock*> locks;
  for_each_cache([&](ThreadCache& cache) {
    if (!choose(cache)) return;
    if (&cache == caches_.peek()) {
      const std::lock_guard own(cache.lock);
      work(cache);
      return;
    }
    chosen.push_back(&cache);
    locks.push_back(&cache.lock);
  });
  if (!BiasedLock::seize(locks)) return;
  for (ThreadCache* cache : chosen) {
    work(*cache);
    cache->lock.give_back();
  }
}

void* Heap::add_slab(Range slab, const Request* first) {
  map_.cover(slab);
  if (poisons_) os::poison(slab);
  if (first == nullptr || first->is_small()) {
    const ThreadCache* cache = caches_.peek();
    ranges_.add_slab(slab, cache != nullptr ? cache->choice : ArenaChoice{});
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

void* Heap::allocate(const Request& request, Reach reach) {
  ThreadCache& cache = caches_.mine();
  if (!request.is_small())
    return begin_large(cache, take_large(cache, request.cut(), reach), request);
  const std::size_t size_class = class_of(request.bytes, request.alignment);
  FreeBlock block{};
  if (const std::lock_guard lock(cache.lock); !cache.pop(size_class, block, depot_, spans_, reach))
    return nullptr;
  return begin_life(cache, block, kSizeClasses[size_class].block_bytes, request.bytes,
                    request.stamp);
}

[[gnu::flatten]] void* Heap::allocate_large(std::size_t bytes, const Stamp& stamp) {
  ThreadCache& cache = caches_.mine();
  if (cache.choice.wanted_slab != 0) [[unlikely]]
    return nullptr;
  Extent* extent = take_large(cache, {round_up(bytes, kRangeUnit)}, Reach::band);
  return begin_large(cache, extent, {.bytes = bytes, .stamp = stamp});
}

std::size_t Heap::take_wish_for_slab() noexcept {
  ThreadCache* cache = caches_.peek();
  return cache != nullptr ? std::exchange(cache->choice.wanted_slab, 0) : 0;
}

Extent* Heap::take_large(ThreadCache& cache, Cut cut, Reach reach) {
  if (cut.alignment == kRangeUnit) {
    if (const std::unique_lock lock(cache.lock, std::try_to_lock); lock) {
      if (Extent* extent = cache.large.pop(cut.bytes)) return extent;
      cache.large.note_miss(cut.bytes, [&](Extent& displaced) { return_to_arena(displaced); });
    }
  }
  return ranges_.allocate(cut, cache.choice, reach);
}

void* Heap::begin_large(ThreadCache& cache, Extent* extent, const Request& request) noexcept {
  if (extent == nullptr) return nullptr;
  map_.set(extent->begin, PageMap::Entry(extent));
  return begin_life(cache, {extent->begin, &extent->slot}, extent->bytes(), request.bytes,
                    request.stamp);
}

[[gnu::noinline]] void Heap::report(ThreadCache& cache) noexcept {
  const std::lock_guard lock(cache.lock);
  cache.counters.report(meter_);
}

[[gnu::flatten]] bool Heap::try_free_large(ThreadCache& cache, Extent* extent,
                                           Address address) noexcept {
  if (extent == nullptr || extent->begin != address || extent->slot.has_attachment()) return false;
  const std::optional<BlockInfo> info = extent->slot.end_life(BlockInfo());
  if (!info) return false;
  count_free(cache, extent->bytes(), info->padding());
  recycle_large(cache, *extent);
  return true;
}

bool Heap::free(const Block& block) noexcept {
  const std::optional<BlockInfo> info = block.slot->end_life(BlockInfo());
  if (!info) return false;
  with_cache([&, padding = info->padding()](ThreadCache& cache) {
    count_free(cache, block.bytes(), padding);
    recycle(cache, block);
  });
  return true;
}

bool Heap::make_pending(const Block& block) noexcept {
  const std::optional<BlockInfo> info = block.slot->end_life(BlockInfo::pending());
  if (!info) return false;
  with_cache([&, padding = info->padding()](ThreadCache& cache) {
    count_free(cache, block.bytes(), padding);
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
  if (span == nullptr) return recycle_large(cache, *block.home.large_block());
  recycle_small(cache, *span, {block.address, block.slot});
}

void Heap::recycle_small(ThreadCache& cache, const Span& span, FreeBlock block) noexcept {
  if (poisons_) os::poison({block.address, span.block_bytes()});
  const std::lock_guard lock(cache.lock);
  cache.push(span.size_class(), block, depot_, spans_);
}

void Heap::recycle_large(ThreadCache& cache, Extent& extent) noexcept {
  if (poisons_) os::poison(extent.range());
  if (const std::unique_lock lock(cache.lock, std::try_to_lock); lock && cache.large.push(extent))
    return;
  return_to_arena(extent);
}

void Heap::return_to_arena(Extent& extent) noexcept {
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
  if (which == Drain::before_growth) {
    static const std::size_t kMostRunning = std::max(2 * std::thread::hardware_concurrency(), 64U);
    std::size_t holders = 0;
    for_each_cache([&](const ThreadCache& cache) { holders += cache.cached_bytes() > 0 ? 1 : 0; });
    if (holders > kMostRunning) which = Drain::all;
  }
  const auto choose = [&](ThreadCache& cache) {
    if (which != Drain::all) {
      const std::uint64_t calls = cache.counters.allocations + cache.counters.frees;
      if (std::exchange(cache.calls_at_last_survey, calls) != calls) return false;
    }
    return cache.cached_bytes() > 0;
  };
  seize_caches(choose, [&](ThreadCache& cache) {
    cache.drain(spans_);
    cache.large.drain([&](Extent& extent) { return_to_arena(extent); });
  });
  depot_.drain(spans_);
}

void Heap::calm_down() {
  narrow_leeways();
  ranges_.review_busy_arenas();
}

void Heap::narrow_leeways() {
  seize_caches(
      [](const ThreadCache& cache) { return cache.counters.leeway > ThreadCounters::kLeastLeeway; },
      [&](ThreadCache& cache) { cache.counters.narrow(meter_); });
}

Usage Heap::usage() noexcept {
  Usage usage{.free = ranges_.free_bytes() + spans_.free_bytes() + depot_.free_bytes()};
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
    const std::int64_t leeway = counters.leeway;
    unreported += std::clamp(own - counters.reported, -leeway, leeway);
    furthest_drop = std::max(furthest_drop, std::min(counters.high - own, 2 * leeway));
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

void Heap::reset_peak() {
  narrow_leeways();
  // A race with the cache's own thread can only keep one old high mark.
  for_each_cache(
      [](ThreadCache& cache) { cache.counters.high = std::int64_t{cache.counters.live}; });
  meter_.reset_peak();
}

void Heap::count_outside_bytes(std::int64_t change) noexcept {
  with_cache([&](ThreadCache& cache) { report(cache); });
  meter_.add(change, change);
}

}  // namespace pinledger::heap
