#include "heap/thread_cache.hpp"

#include <algorithm>

namespace pinledger::heap {
namespace {

constexpr std::size_t kMostBlocksInBin = 256;
constexpr std::size_t kMostBytesInBin = std::size_t{1} << 20U;

constexpr std::size_t first_capacity(std::size_t block_bytes) {
  return std::clamp<std::size_t>(kGranule / block_bytes, 2, 16);
}

/// Each class can always have its first stack, however the others have grown.
constexpr std::size_t kBytesForWidening = [] {
  std::size_t bytes = ThreadCache::kMostBytes;
  for (const SizeClass& entry : kSizeClasses) {
    bytes -= first_capacity(entry.block_bytes) * entry.block_bytes;
  }
  return bytes;
}();

}  // namespace

void ThreadCache::widen(std::size_t size_class) noexcept {
  Bin& bin = bins_[size_class];
  const std::size_t block_bytes = kSizeClasses[size_class].block_bytes;
  const std::size_t added_bytes = bin.capacity * block_bytes;
  if (bin.capacity * 2 > kMostBlocksInBin || added_bytes * 2 > kMostBytesInBin ||
      capacity_bytes_ + added_bytes > kBytesForWidening) {
    return;
  }
  const std::size_t capacity = std::max(first_capacity(block_bytes), std::size_t{2} * bin.capacity);
  decltype(bin.blocks) wider(new (std::nothrow) FreeBlock[capacity]);
  if (!wider) return;
  std::copy_n(bin.blocks.get(), std::uint32_t{bin.count}, wider.get());
  bin.blocks = std::move(wider);
  bin.capacity = static_cast<std::uint32_t>(capacity);
  capacity_bytes_ += added_bytes;
}

Depot::Shelves& ThreadCache::shelves_in(Depot& depot) noexcept {
  if (!shelves_) shelves_ = depot.assign_shelves();
  return *shelves_;
}

bool ThreadCache::pop(std::size_t size_class, FreeBlock& out, Depot& depot, SpanLists& lists,
                      Reach reach) {
  if (try_pop(size_class, out)) return true;
  widen(size_class);
  Bin& bin = bins_[size_class];
  const std::span<FreeBlock> room =
      bin.capacity > 0 ? std::span(bin.blocks.get(), bin.capacity / 2) : std::span(&out, 1);
  std::size_t count = depot.take(size_class, room, shelves_in(depot));
  if (count == 0) count = lists.take(size_class, room, choice, reach);
  if (bin.capacity == 0) return count == 1;
  std::ranges::reverse(room.first(count));  // lowest address first
  bin.count = static_cast<std::uint32_t>(count);
  return try_pop(size_class, out);
}

void ThreadCache::push(std::size_t size_class, FreeBlock block, Depot& depot,
                       SpanLists& lists) noexcept {
  if (try_push(size_class, block)) return;
  widen(size_class);
  Bin& bin = bins_[size_class];
  if (bin.count == bin.capacity && bin.capacity > 0) {
    const std::uint32_t half = bin.capacity / 2;
    const std::span<const FreeBlock> older(bin.blocks.get(), half);
    if (!depot.put(size_class, older, shelves_in(depot))) lists.put(size_class, older);
    std::copy(bin.blocks.get() + half, bin.blocks.get() + bin.capacity, bin.blocks.get());
    bin.count -= half;
  }
  if (!try_push(size_class, block)) lists.put(size_class, {&block, 1});
}

void ThreadCache::drain(SpanLists& lists) noexcept {
  for (std::size_t size_class = 0; size_class < kClassCount; ++size_class) {
    Bin& bin = bins_[size_class];
    if (bin.count > 0) lists.put(size_class, {bin.blocks.get(), bin.count});
    bin.count = 0;
    bin.capacity = 0;
    bin.blocks.reset();
  }
  capacity_bytes_ = 0;
}

std::size_t ThreadCache::cached_bytes() const noexcept {
  std::size_t bytes = large.cached_bytes();
  for (std::size_t size_class = 0; size_class < kClassCount; ++size_class) {
    bytes += std::size_t{bins_[size_class].count} * kSizeClasses[size_class].block_bytes;
  }
  return bytes;
}

}  // namespace pinledger::heap
