#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "heap/extent.hpp"

namespace pinledger::heap {

/// Either may be null.
inline Extent* smaller(Extent* one, Extent* other) {
  return one == nullptr || (other != nullptr && other->units < one->units) ? other : one;
}

/// Finds a hole by size in constant time: two-level segregated fit, with 32 bins to a doubling.
/// Unlike the classic form it also looks in the request's own bin, so that a hole of exactly the
/// right size is found.
class alignas(64) HoleIndex {
 public:
  void insert(Extent& hole) noexcept {
    const unsigned bin = bin_of(hole.units);
    Extent*& head = bins_[bin];
    hole.next = head;
    hole.link = &head;
    if (head != nullptr) head->link = &hole.next;
    head = &hole;
    const unsigned row = bin / kColumns;
    columns_[row] = columns_[row] | 1U << (bin % kColumns);
    rows_ = rows_ | 1U << row;
  }

  void remove(Extent& hole) noexcept {
    *hole.link = hole.next;
    if (hole.next != nullptr) hole.next->link = hole.link;
    hole.link = nullptr;
    const unsigned bin = bin_of(hole.units);
    if (bins_[bin] != nullptr) return;
    const unsigned row = bin / kColumns;
    const std::uint32_t columns = columns_[row] & ~(1U << (bin % kColumns));
    columns_[row] = columns;
    if (columns == 0) rows_ = rows_ & ~(1U << row);
  }

  [[nodiscard]] bool empty() const noexcept { return rows_ == 0; }

  /// A guess, for a thread that does not hold the lock.
  [[nodiscard]] bool may_have(Cut cut) const noexcept {
    return !empty() && first_bin_from(bin_of(units_of(cut.bytes))) < kBins;
  }

  /// The smallest that fits among the first `looks` holes of the lowest bin that has one.
  [[nodiscard]] Extent* find(Cut cut, std::size_t looks) const noexcept {
    if (empty()) return nullptr;
    const std::uint32_t units = units_of(cut.bytes);
    for (unsigned bin = first_bin_from(bin_of(units)); bin < kBins; bin = first_bin_from(bin + 1)) {
      Extent* best = nullptr;
      std::size_t left = looks;
      for (Extent* hole = bins_[bin]; hole != nullptr && left > 0; hole = hole->next, --left) {
        if (!hole->fits(cut)) continue;
        if (hole->units == units) return hole;
        if (best == nullptr || hole->units < best->units) best = hole;
      }
      if (best != nullptr) return best;
    }
    return nullptr;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (unsigned bin = first_bin_from(0); bin < kBins; bin = first_bin_from(bin + 1)) {
      for (Extent* hole = bins_[bin]; hole != nullptr; hole = hole->next) visit(*hole);
    }
  }

 private:
  static constexpr unsigned kColumnBits = 5;
  static constexpr unsigned kColumns = 1U << kColumnBits;
  static constexpr unsigned kRows = 32 - kColumnBits + 1;
  static constexpr unsigned kBins = kRows * kColumns;

  static constexpr unsigned bin_of(std::uint32_t units) {
    if (units < kColumns) return units;
    const unsigned shift = static_cast<unsigned>(std::bit_width(units)) - 1 - kColumnBits;
    return shift * kColumns + (units >> shift);
  }

  /// kBins if there is none.
  [[nodiscard]] unsigned first_bin_from(unsigned bin) const noexcept {
    if (bin >= kBins) return kBins;
    unsigned row = bin / kColumns;
    std::uint32_t columns = columns_[row] & (~0U << (bin % kColumns));
    if (columns == 0) {
      const std::uint32_t rows = rows_ & (~1U << row);
      if (rows == 0) return kBins;
      row = static_cast<unsigned>(std::countr_zero(rows));
      columns = columns_[row];
    }
    return row * kColumns + static_cast<unsigned>(std::countr_zero(columns));
  }

  Relaxed<std::uint32_t> rows_;
  std::array<Relaxed<std::uint32_t>, kRows> columns_;
  std::array<Extent*, kBins> bins_{};
};

}  // namespace pinledger::heap
