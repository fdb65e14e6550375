#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace pinledger {

using Address = std::uintptr_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

inline void* pointer_to(Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// `unit` is a power of two.
constexpr std::size_t round_up(std::size_t value, std::size_t unit) {
  return (value + unit - 1) & ~(unit - 1);
}
constexpr std::size_t round_down(std::size_t value, std::size_t unit) {
  return value & ~(unit - 1);
}

constexpr std::uint64_t minus_or_zero(std::uint64_t value, std::uint64_t less) {
  return value > less ? value - less : 0;
}

struct Range {
  Address begin = 0;
  std::size_t bytes = 0;

  [[nodiscard]] constexpr Address end() const { return begin + bytes; }
  [[nodiscard]] constexpr bool contains(Address address) const { return address - begin < bytes; }
  [[nodiscard]] constexpr std::size_t overlap(Range other) const {
    return minus_or_zero(std::min(end(), other.end()), std::max(begin, other.begin));
  }
  [[nodiscard]] void* pointer() const { return pointer_to(begin); }
  bool operator==(const Range&) const = default;
};

}  // namespace pinledger
