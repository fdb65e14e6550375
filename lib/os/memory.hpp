// Anonymous memory from the kernel.
#pragma once

#include <cstddef>

#include "base/range.hpp"

namespace pinledger::os {

inline constexpr std::size_t kHugePageSize = std::size_t{2} << 20U;

std::size_t page_size();

inline Range whole_pages(Range range) {
  const Address begin = round_down(range.begin, page_size());
  return {begin, round_up(range.end(), page_size()) - begin};
}

enum class Pages { small_private, small_shared, huge_private };

/// Untouched memory aligned to kHugePageSize, with an inaccessible page on each side. Those keep
/// the kernel from merging it with a neighbour, so that smaps reports it alone.
/// Throws Error(OUT_OF_MEMORY).
Range map_guarded(std::size_t bytes, Pages pages);
void unmap_guarded(Range range) noexcept;

/// Zeroed memory for tables, of which only the touched pages cost anything. Throws std::bad_alloc.
void* map_sparse(std::size_t bytes);
void unmap(Range range) noexcept;

/// Makes every page resident, on several threads if it is large. Throws Error(OUT_OF_MEMORY).
void populate(Range range);

/// How much of `pages` is in memory now. What can't be asked about counts as not.
std::size_t bytes_in_memory(Range pages) noexcept;

/// Keeps anything else from being mapped there. False if some of it is in use.
bool occupy(Range range) noexcept;

bool hide_from_children(Range range) noexcept;

}  // namespace pinledger::os
