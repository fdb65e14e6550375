#pragma once

#include <array>
#include <atomic>
#include <utility>

#include "heap/extent.hpp"

namespace pinledger::heap {

/// Recycles extents, and frees none before its own end. Only for_each is thread-safe.
class ExtentStore {
 public:
  ExtentStore() = default;
  ExtentStore(const ExtentStore&) = delete;
  ExtentStore& operator=(const ExtentStore&) = delete;
  ~ExtentStore() {
    for (Chunk* chunk = chunks_; chunk != nullptr;) delete std::exchange(chunk, chunk->next);
  }

  /// After this, two calls of take() succeed. Throws std::bad_alloc.
  void prepare() {
    if (spare_ == nullptr || spare_->next == nullptr) [[unlikely]]
      add_chunk();
  }

  Extent& take() noexcept { return *std::exchange(spare_, spare_->next); }
  void give(Extent& extent) noexcept { extent.next = std::exchange(spare_, &extent); }

  /// Visits spare extents too; their slots are free.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const Chunk* chunk = chunks_.load(std::memory_order_acquire); chunk != nullptr;
         chunk = chunk->next) {
      for (const Extent& extent : chunk->extents) visit(extent);
    }
  }

 private:
  struct Chunk {
    std::array<Extent, 255> extents;
    Chunk* next = nullptr;
  };

  [[gnu::noinline]] void add_chunk() {
    auto* chunk = new Chunk;
    chunk->next = chunks_.load(std::memory_order_relaxed);
    for (Extent& extent : chunk->extents) give(extent);
    chunks_.store(chunk, std::memory_order_release);
  }

  std::atomic<Chunk*> chunks_{nullptr};
  Extent* spare_ = nullptr;
};

}  // namespace pinledger::heap
