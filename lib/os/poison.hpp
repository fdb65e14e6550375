// AddressSanitizer's view of memory that it did not allocate. The symbols are weak, so this follows
// the program's build and not the library's.
#pragma once

#include "base/range.hpp"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(
    const volatile void*, std::size_t);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(
    const volatile void*, std::size_t);
// NOLINTEND(readability-identifier-naming)

namespace pinledger::os {

inline bool can_poison() noexcept { return __asan_poison_memory_region != nullptr; }

// Only if can_poison().
inline void poison(Range range) noexcept {
  __asan_poison_memory_region(range.pointer(), range.bytes);
}
inline void unpoison(Range range) noexcept {
  __asan_unpoison_memory_region(range.pointer(), range.bytes);
}

}  // namespace pinledger::os
