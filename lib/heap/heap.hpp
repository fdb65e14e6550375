#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "base/per_thread.hpp"
#include "heap/thread_cache.hpp"
#include "os/poison.hpp"

namespace pinledger::heap {

/// For 1 to kLargestBlock bytes, with an alignment that is a power of two.
struct Request {
  std::size_t bytes = 0;
  std::size_t alignment = kSmallestBlock;
  Stamp stamp;

  [[nodiscard]] bool is_small() const {
    return bytes <= kLargestSmallBlock && alignment <= kGranule;
  }

  /// The extent that it needs: its own, or a span.
  [[nodiscard]] Cut cut() const {
    if (is_small()) return span_cut(class_of(bytes, alignment));
    return {std::max(round_up(bytes, kRangeUnit), kGranule), std::max(alignment, kRangeUnit)};
  }
};

/// A block in any state.
struct Block {
  Address address = 0;
  Slot* slot = nullptr;
  PageMap::Entry home;

  explicit operator bool() const { return slot != nullptr; }
  [[nodiscard]] std::size_t bytes() const {
    const Span* span = home.span();
    return span != nullptr ? span->block_bytes() : home.large_block()->bytes();
  }

  /// What was asked for; empty unless the block is live.
  [[nodiscard]] Range live_range() const {
    const BlockInfo info = slot->info.load(std::memory_order_acquire);
    return info.state() == State::live ? Range{address, bytes() - info.padding()} : Range{};
  }
};

/// The sums over all threads. Exact when no call is in progress.
struct Usage {
  std::uint64_t live = 0;
  std::uint64_t padding = 0;
  std::uint64_t pending = 0;
  std::uint64_t free = 0;
  std::uint64_t peak_live = 0;
  std::uint64_t allocations = 0;
  std::uint64_t allocated_bytes = 0;
  std::uint64_t frees = 0;
};

/// Hands out blocks from the slabs that it is given, and never touches their memory. Thread-safe.
/// Its calls throw only std::bad_alloc.
class Heap : public std::enable_shared_from_this<Heap> {
 public:
  /// With `poisons`, AddressSanitizer is told that all but what was asked for is out of bounds. A
  /// pending block stays in bounds, since a copy may still be made from it on the CPU.
  explicit Heap(bool poisons = false) { poisons_ = poisons; }

  /// For slabs that have been lost, whose addresses others will use.
  void stop_poisoning() noexcept { poisons_ = false; }
  /// False unless the slab is empty.
  bool remove_slab(Range slab) noexcept;
  /// Any block may be the first in it. Returns the block for `first` if that is large and fits.
  void* add_slab(Range slab, const Request* first = nullptr);

  /// For 1 to kLargestSmallBlock bytes. Null unless this thread has a block of that class.
  [[nodiscard]] void* allocate_cached(std::size_t bytes, Stamp stamp) noexcept {
    ThreadCache* cache = caches_.peek();
    const std::size_t size_class = class_of(bytes);
    FreeBlock block;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    if (cache == nullptr || !cache->try_lock_and_pop(size_class, block)) [[unlikely]]
      return nullptr;
    return begin_life(*cache, block, kSizeClasses[size_class].block_bytes, bytes, stamp);
  }

  /// For more than kLargestSmallBlock bytes. Null if it needs another slab, or wants one.
  [[nodiscard]] void* allocate_large(std::size_t bytes, const Stamp& stamp);

  /// Null if it needs another slab.
  [[nodiscard]] void* allocate(const Request& request, Reach reach = Reach::band);

  /// The size of a slab that this thread wants for itself, because it spends its time in other
  /// threads' arenas; otherwise 0. Each wish is told once, and need not be granted.
  [[nodiscard]] std::size_t take_wish_for_slab() noexcept;

  /// The block that starts at `address`, if there is one. Takes any address at all.
  [[nodiscard]] Block find(Address address) const noexcept {
    const PageMap::Entry entry = map_.get(address);
    if (Span* span = entry.span()) [[likely]] {
      const FreeBlock block = span->block_at(address);
      return block.address == address ? Block{address, block.slot, entry} : Block{};
    }
    Extent* large = entry.large_block();
    return large != nullptr && large->begin == address ? Block{address, &large->slot, entry}
                                                       : Block{};
  }

  /// The start of the live block that holds `address`; 0 if that is in a slab but in no live
  /// block; absent outside the slabs. Slow.
  [[nodiscard]] std::optional<Address> live_block_around(Address address) const;

  /// False, with nothing changed, unless the block was live.
  [[nodiscard]] bool free(const Block& block) noexcept;

  /// The same, quickly, for any address at all. It is also false for a block with an attachment,
  /// and on a thread's first call.
  [[nodiscard]] bool try_free(Address address) noexcept {
    ThreadCache* cache = caches_.peek();
    if (cache == nullptr) [[unlikely]]
      return false;
    const PageMap::Entry entry = map_.get(address);
    Span* span = entry.span();
    if (span == nullptr) return try_free_large(*cache, entry.large_block(), address);
    const FreeBlock block = span->block_at(address);
    if (block.slot == nullptr || block.address != address || block.slot->has_attachment())
        [[unlikely]]
      return false;
    const std::optional<BlockInfo> info = block.slot->end_life(BlockInfo());
    if (!info) [[unlikely]]
      return false;
    count_free(*cache, span->block_bytes(), info->padding());
    if (poisons_ || !cache->try_lock_and_push(span->size_class(), block)) [[unlikely]]
      recycle_small(*cache, *span, block);
    return true;
  }

  /// A free in two steps, between which the block is not reused. Any thread may take the second.
  [[nodiscard]] bool make_pending(const Block& block) noexcept;
  void finish_pending(const Block& block) noexcept;

  enum class Drain {
    all,
    idle_since_last_time,
    /// For a small block. A busy thread keeps its cache, which it would only fill again, unless far
    /// more threads have one than can be running.
    before_growth,
  };
  void drain_caches(Drain which = Drain::all);

  /// Call it now and then. It takes back what threads were allowed for being busy.
  void calm_down();

  [[nodiscard]] Usage usage() noexcept;
  void reset_peak();

  /// Lets live bytes from elsewhere count towards the peak.
  void count_outside_bytes(std::int64_t change) noexcept;

  /// Calls visit(info, block_bytes) for each live or pending block. It takes no lock, so a block
  /// that changes meanwhile is seen in either state. Returns how many slots it looked at.
  template <class Visit>
  std::size_t for_each_block(Visit visit) const {
    std::size_t slots = 0;
    spans_.for_each_span([&](Span& span) {
      slots += span.slots().size();
      for (const Slot& slot : span.slots()) {
        const BlockInfo info = slot.info.load(std::memory_order_acquire);
        if (info.state() != State::free) visit(info, span.block_bytes());
      }
    });
    ranges_.for_each_extent([&](const Extent& extent) {
      ++slots;
      const BlockInfo info = extent.slot.info.load(std::memory_order_acquire);
      const std::size_t bytes = extent.bytes();
      // A block freed between the two reads may have become a smaller extent.
      if (info.state() != State::free && bytes >= kGranule) visit(info, bytes);
    });
    return slots;
  }

  [[nodiscard]] RangeAllocator& ranges() noexcept { return ranges_; }

 private:
  void* begin_life(ThreadCache& cache, FreeBlock block, std::size_t block_bytes, std::size_t bytes,
                   Stamp stamp) noexcept {
    block.slot->info.store(BlockInfo::live(block_bytes - bytes, stamp), std::memory_order_release);
    if (cache.counters.count_allocation(block_bytes, block_bytes - bytes)) [[unlikely]]
      report(cache);
    if (poisons_) [[unlikely]]
      os::unpoison({block.address, bytes});
    return pointer_to(block.address);
  }
  void count_free(ThreadCache& cache, std::size_t block_bytes, std::size_t padding) noexcept {
    if (cache.counters.count_free(block_bytes, padding)) [[unlikely]]
      report(cache);
  }
  void report(ThreadCache& cache) noexcept;
  Extent* take_large(ThreadCache& cache, Cut cut, Reach reach);
  void* begin_large(ThreadCache& cache, Extent* extent, const Request& request) noexcept;
  bool try_free_large(ThreadCache& cache, Extent* extent, Address address) noexcept;
  void recycle_small(ThreadCache& cache, const Span& span, FreeBlock block) noexcept;
  void recycle_large(ThreadCache& cache, Extent& extent) noexcept;
  void return_to_arena(Extent& extent) noexcept;
  void recycle(ThreadCache& cache, const Block& block) noexcept;

  template <class Work>
  void with_cache(Work work) noexcept;
  template <class Visit>
  void for_each_cache(Visit visit);
  template <class Choose, class Work>
  void seize_caches(Choose choose, Work work);
  void narrow_leeways();

  PerThread<ThreadCache> caches_;
  Relaxed<bool> poisons_;
  PageMap map_;
  PeakMeter meter_;
  RangeAllocator ranges_;
  SpanLists spans_{ranges_, map_};
  Depot depot_;
  std::mutex seize_mutex_;

  // A free can't fail, so a thread that finds no memory for a cache borrows this one.
  std::mutex reserve_mutex_;
  ThreadCache reserve_cache_;
};

}  // namespace pinledger::heap
