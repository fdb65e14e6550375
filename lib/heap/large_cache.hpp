#pragma once

#include <array>
#include <utility>

#include "heap/extent.hpp"

namespace pinledger::heap {

/// One thread's free large blocks, of the sizes that it asks for again and again. A block is reused
/// only at its exact size, so the cache adds no padding, and a thread whose sizes vary, or that
/// only frees, caches nothing. Its blocks stay in the page map, as free ones. Not thread-safe.
class LargeCache {
 public:
  static constexpr std::size_t kMostBytes = kFullSlab;

  /// Null if it has none, and then call note_miss.
  [[nodiscard]] Extent* pop(std::size_t bytes) noexcept {
    Bin& bin = bin_for(bytes);
    return bin.blocks != nullptr && bin.bytes == bytes ? &take(bin) : nullptr;
  }

  /// Calls release(extent) for the blocks of a size that this one displaces.
  template <class Release>
  void note_miss(std::size_t bytes, Release release) noexcept {
    Bin& bin = bin_for(bytes);
    if (bin.bytes == bytes) {
      ++bin.repeats;
      return;
    }
    empty(bin, release);
    bin.bytes = bytes;
  }

  [[nodiscard]] bool push(Extent& extent) noexcept {
    const std::size_t bytes = extent.bytes();
    Bin& bin = bin_for(bytes);
    if (bin.bytes != bytes || bin.repeats < repeats_needed_ || bytes_ + bytes > kMostBytes)
      return false;
    extent.next = std::exchange(bin.blocks, &extent);
    bytes_ += bytes;
    return true;
  }

  template <class Release>
  void drain(Release release) noexcept {
    // A pool that is too tight for the cache would otherwise have to drain it on every other call.
    if (bytes_ > 0) repeats_needed_ = std::min(2 * repeats_needed_, kMostRepeatsNeeded);
    for (Bin& bin : bins_) empty(bin, release);
  }

  /// Any thread may call this.
  [[nodiscard]] std::size_t cached_bytes() const noexcept { return bytes_; }

 private:
  static constexpr unsigned kBinBits = 4;
  static constexpr std::size_t kMostRepeatsNeeded = 1024;

  struct Bin {
    std::size_t bytes = 0;
    std::size_t repeats = 0;
    Extent* blocks = nullptr;
  };

  Bin& bin_for(std::size_t bytes) noexcept {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    return bins_[bytes / kRangeUnit * kGoldenRatio >> (64 - kBinBits)];
  }

  Extent& take(Bin& bin) noexcept {
    bytes_ -= bin.bytes;
    return *std::exchange(bin.blocks, bin.blocks->next);
  }

  template <class Release>
  void empty(Bin& bin, Release release) noexcept {
    while (bin.blocks != nullptr) release(take(bin));
    bin.repeats = 0;
  }

  Relaxed<std::size_t> bytes_;
  std::size_t repeats_needed_ = 2;
  std::array<Bin, std::size_t{1} << kBinBits> bins_;
};

}  // namespace pinledger::heap
