#include "heap/depot.hpp"

#include <mutex>

namespace pinledger::heap {
namespace {

// It bounds the time for which a free may copy an array that has grown.
constexpr std::size_t kMostBlocksOfAClass = std::size_t{1} << 15U;

}  // namespace

Depot::Shelves Depot::assign_shelves() noexcept { return {.own = threads_++ % kShelves}; }

bool Depot::put(std::size_t size_class, std::span<const FreeBlock> blocks,
                Shelves shelves) noexcept {
  if (threads_.load(std::memory_order_relaxed) < 2) return false;
  Shelf& shelf = shelves_[shelves.own];
  const std::lock_guard lock(shelf.lock);
  std::vector<FreeBlock>& stock = shelf.blocks[size_class];
  if (stock.size() + blocks.size() > kMostBlocksOfAClass) return false;
  try {
    stock.insert(stock.end(), blocks.begin(), blocks.end());
  } catch (const std::bad_alloc&) {
    return false;
  }
  shelf.stocked_classes = shelf.stocked_classes | 1U << size_class;
  shelf.bytes += blocks.size() * kSizeClasses[size_class].block_bytes;
  return true;
}

std::size_t Depot::Shelf::take(std::size_t size_class, std::span<FreeBlock> out) noexcept {
  if ((stocked_classes & 1U << size_class) == 0) return 0;
  const std::lock_guard held(lock);
  std::vector<FreeBlock>& stock = blocks[size_class];
  const std::size_t count = std::min(stock.size(), out.size());
  std::ranges::copy(std::span(stock).last(count), out.begin());
  stock.resize(stock.size() - count);
  if (stock.empty()) stocked_classes = stocked_classes & ~(1U << size_class);
  bytes -= count * kSizeClasses[size_class].block_bytes;
  return count;
}

std::size_t Depot::take(std::size_t size_class, std::span<FreeBlock> out,
                        Shelves& shelves) noexcept {
  if (const std::size_t count = shelves_[shelves.own].take(size_class, out)) return count;
  const std::size_t in_use = std::min(threads_.load(std::memory_order_relaxed), kShelves);
  for (std::size_t step = 0; step < in_use; ++step) {
    const std::size_t number = (shelves.last_supplier + step) % in_use;
    if (const std::size_t count = shelves_[number].take(size_class, out)) {
      shelves.last_supplier = number;
      return count;
    }
  }
  return 0;
}

void Depot::drain(SpanLists& lists) noexcept {
  for (Shelf& shelf : shelves_) {
    if (shelf.bytes == 0) continue;
    // Under the lock, so that a thread which finds the shelf empty finds the blocks in the lists.
    const std::lock_guard lock(shelf.lock);
    for (std::size_t size_class = 0; size_class < kClassCount; ++size_class) {
      const std::vector<FreeBlock> stock = std::exchange(shelf.blocks[size_class], {});
      if (!stock.empty()) lists.put(size_class, stock);
    }
    shelf.stocked_classes = 0;
    shelf.bytes = 0;
  }
}

std::size_t Depot::free_bytes() const noexcept {
  std::size_t bytes = 0;
  for (const Shelf& shelf : shelves_) bytes += shelf.bytes;
  return bytes;
}

}  // namespace pinledger::heap
