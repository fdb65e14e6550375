#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "base/range.hpp"
#include "heap/size_classes.hpp"

namespace pinledger::heap {

struct Extent;
class Span;

/// From an address to its metadata, with no lock: a two-level radix tree over 48 bits.
/// It holds a span in each of its granules, and a large block in the granule where it starts.
class PageMap {
 public:
  class Entry {
   public:
    Entry() = default;
    explicit Entry(Span* span) : bits_(address_of(span)) {}
    explicit Entry(Extent* block) : bits_(address_of(block) | 1U) {}

    /// Each is null if the entry is empty or holds the other.
    [[nodiscard]] Span* span() const {
      return (bits_ & 1U) == 0 ? static_cast<Span*>(pointer_to(bits_)) : nullptr;
    }
    [[nodiscard]] Extent* large_block() const {
      return (bits_ & 1U) != 0 ? static_cast<Extent*>(pointer_to(bits_ - 1)) : nullptr;
    }

   private:
    std::uintptr_t bits_ = 0;
  };

  PageMap();
  ~PageMap();
  PageMap(const PageMap&) = delete;
  PageMap& operator=(const PageMap&) = delete;

  /// Makes set() possible within `slab`. Throws std::bad_alloc.
  void cover(Range slab);

  /// Takes any address at all.
  [[nodiscard]] Entry get(Address address) const noexcept {
    if (address >> kAddressBits != 0) [[unlikely]]
      return {};
    const Leaf* leaf = root_[address >> kLeafShift].load(std::memory_order_acquire);
    if (leaf == nullptr) [[unlikely]]
      return {};
    return leaf[(address >> kGranuleBits) % kFanout].load(std::memory_order_acquire);
  }

  void set(Address address, Entry entry) noexcept {
    Leaf* leaf = root_[address >> kLeafShift].load(std::memory_order_acquire);
    leaf[(address >> kGranuleBits) % kFanout].store(entry, std::memory_order_release);
  }

 private:
  using Leaf = std::atomic<Entry>;

  static constexpr unsigned kAddressBits = 48;
  static constexpr unsigned kLevelBits = (kAddressBits - kGranuleBits) / 2;
  static constexpr unsigned kLeafShift = kGranuleBits + kLevelBits;
  static constexpr std::size_t kFanout = std::size_t{1} << kLevelBits;
  static constexpr std::size_t kTableBytes = kFanout * sizeof(void*);

  std::atomic<Leaf*>* root_;
  std::mutex mutex_;
  std::vector<Leaf*> leaves_;
};

}  // namespace pinledger::heap
