#pragma once

#include <array>
#include <bit>
#include <memory>
#include <new>
#include <span>

#include "heap/extent.hpp"

namespace pinledger::heap {

/// A free small block, as caches hold it.
struct FreeBlock {
  Address address;
  Slot* slot;
};

/// An extent cut into blocks of one class. Its slots follow it in memory. A Span object keeps its
/// class for life, and is reused for other extents.
class alignas(64) Span {
 public:
  static Span* make(std::size_t size_class) {
    const std::size_t blocks = kSizeClasses[size_class].blocks;
    const std::size_t bytes = round_up(sizeof(Span) + blocks * sizeof(Slot), alignof(Span));
    auto* span = new (::operator new(bytes, kAlignment)) Span(size_class);
    std::uninitialized_default_construct_n(span->slots().data(), blocks);
    return span;
  }
  static void destroy(Span* span) noexcept { ::operator delete(span, kAlignment); }

  // These need no lock.

  [[nodiscard]] std::size_t size_class() const { return size_class_; }
  [[nodiscard]] std::size_t block_bytes() const { return block_bytes_; }
  [[nodiscard]] std::span<Slot> slots() { return {reinterpret_cast<Slot*>(this + 1), blocks_}; }

  /// The block that holds `address`; a null slot if the span does not.
  [[nodiscard]] FreeBlock block_at(Address address) noexcept {
    const Address begin = begin_;
    if (address - begin >= std::size_t{blocks_} * block_bytes_) [[unlikely]]
      return {0, nullptr};
    const std::size_t index = (address - begin) * reciprocal_ >> kReciprocalBits;
    return {begin + index * block_bytes_, &slots()[index]};
  }

  // These need the lock of the class.

  void start(Extent& home) noexcept {
    extent = &home;
    begin_ = home.range().begin;
    free_bits_ = {};
    free_count_ = 0;
    for (Slot& slot : slots()) put(slot);
  }
  [[nodiscard]] bool all_free() const { return free_count_ == blocks_; }
  [[nodiscard]] bool none_free() const { return free_count_ == 0; }

  FreeBlock take() noexcept {
    std::size_t word = 0;
    while (free_bits_[word] == 0) ++word;
    const auto index = word * 64 + static_cast<std::size_t>(std::countr_zero(free_bits_[word]));
    free_bits_[word] &= free_bits_[word] - 1;
    --free_count_;
    return {begin_ + index * block_bytes_, &slots()[index]};
  }
  void put(const Slot& slot) noexcept {
    const auto index = static_cast<std::size_t>(&slot - slots().data());
    free_bits_[index / 64] |= std::uint64_t{1} << (index % 64);
    ++free_count_;
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
  static constexpr unsigned kReciprocalBits = 40;  // exact for offsets below 2^24

  explicit Span(std::size_t size_class)
      : reciprocal_((std::uint64_t{1} << kReciprocalBits) / kSizeClasses[size_class].block_bytes +
                    1),
        block_bytes_(kSizeClasses[size_class].block_bytes),
        blocks_(kSizeClasses[size_class].blocks),
        size_class_(static_cast<std::uint32_t>(size_class)) {}

  // Every free reads this cache line, so what changes with each batch is in the next.
  Relaxed<Address> begin_;
  std::uint64_t reciprocal_;
  std::uint32_t block_bytes_;
  std::uint32_t blocks_;
  std::uint32_t size_class_;

 public:
  Extent* extent = nullptr;
  Span* older = nullptr;  ///< all Span objects of the class

  alignas(64) Span** link = nullptr;  ///< in the list of those with free blocks
  Span* next = nullptr;

 private:
  std::array<std::uint64_t, kMostBlocksInSpan / 64> free_bits_{};
  std::uint32_t free_count_ = 0;
};

static_assert(sizeof(Span) == 128);

}  // namespace pinledger::heap
