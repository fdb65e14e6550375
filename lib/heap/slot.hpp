#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace pinledger::heap {

enum class State : std::uint8_t { free = 0, live = 1, pending = 2 };

/// What the pool records about an allocation.
struct Stamp {
  static constexpr unsigned kTagBits = 10;
  static constexpr unsigned kOriginBits = 14;
  static constexpr unsigned kEpochBits = 22;

  std::uint32_t tag = 0;
  std::uint32_t epoch = 0;   ///< only the low kEpochBits are kept
  std::uint32_t origin = 0;  ///< of a sampled block; otherwise 0
};

/// All that is known about a block, in one word, so that any thread can read it whole.
class BlockInfo {
 public:
  constexpr BlockInfo() = default;

  static constexpr BlockInfo live(std::size_t padding, Stamp stamp) {
    return BlockInfo(static_cast<std::uint64_t>(State::live) |
                     std::uint64_t{stamp.tag} << kTagShift | padding << kPaddingShift |
                     std::uint64_t{stamp.origin} << kOriginShift |
                     std::uint64_t{stamp.epoch} << kEpochShift);
  }
  static constexpr BlockInfo pending() {
    return BlockInfo(static_cast<std::uint64_t>(State::pending));
  }

  [[nodiscard]] constexpr State state() const { return static_cast<State>(field(0, kTagShift)); }
  [[nodiscard]] constexpr std::size_t padding() const { return field(kPaddingShift, kPaddingBits); }
  [[nodiscard]] constexpr Stamp stamp() const {
    return {field(kTagShift, Stamp::kTagBits), field(kEpochShift, Stamp::kEpochBits),
            field(kOriginShift, Stamp::kOriginBits)};
  }

 private:
  static constexpr unsigned kTagShift = 2;
  static constexpr unsigned kPaddingShift = kTagShift + Stamp::kTagBits;
  static constexpr unsigned kPaddingBits = 16;  // padding is less than a granule
  static constexpr unsigned kOriginShift = kPaddingShift + kPaddingBits;
  static constexpr unsigned kEpochShift = kOriginShift + Stamp::kOriginBits;
  static_assert(kEpochShift + Stamp::kEpochBits == 64);

  constexpr explicit BlockInfo(std::uint64_t bits) : bits_(bits) {}
  [[nodiscard]] constexpr std::uint32_t field(unsigned shift, unsigned width) const {
    return static_cast<std::uint32_t>(bits_ >> shift) & ((1U << width) - 1);
  }

  std::uint64_t bits_ = 0;
};

/// A block's metadata. It lies outside the slab, since the GPU may still write to a freed block.
/// Slots live as long as their heap, so a stale pointer to one is safe to read.
struct Slot {
  std::atomic<BlockInfo> info;
  std::atomic<void*> attachment{nullptr};  ///< the pool's; null for most blocks

  /// Takes a live block to `next`, and returns its info. Of two racing frees only one succeeds;
  /// the other gets nothing.
  std::optional<BlockInfo> end_life(BlockInfo next) noexcept {
    BlockInfo seen = info.load(std::memory_order_relaxed);
    const BlockInfo live = seen;
    if (live.state() == State::live &&
        info.compare_exchange_strong(seen, next, std::memory_order_acq_rel)) [[likely]]
      return live;
    return std::nullopt;
  }

  [[nodiscard]] bool has_attachment() const noexcept {
    return attachment.load(std::memory_order_acquire) != nullptr;
  }

  [[nodiscard]] State state() const noexcept {
    return info.load(std::memory_order_acquire).state();
  }
};

}  // namespace pinledger::heap
