// Anonymous memory from the kernel.
#pragma once

#include <cstddef>
#include <string>

#include "base/range.hpp"
#include "os/file.hpp"

namespace pinledger::os {

/// The driver aligns its memory so, and on x86-64 it is the size of a huge page.
inline constexpr std::size_t kSlabAlignment = std::size_t{2} << 20U;

std::size_t page_size();

/// Of a transparent huge page: 2 MiB where pages are 4 KiB, but 512 MiB where they are 64 KiB.
std::size_t huge_page_size(const std::string& sysfs);

inline Range whole_pages(Range range) {
  const Address begin = round_down(range.begin, page_size());
  return {begin, round_up(range.end(), page_size()) - begin};
}

enum class Pages { small_private, small_shared, huge_private };

/// Untouched memory with an inaccessible page on each side. Those keep the kernel from merging it
/// with a neighbour, so that smaps reports it alone. Shared memory maps `file`, if there is one.
/// Throws Error(OUT_OF_MEMORY).
Range map_guarded(std::size_t bytes, Pages pages, std::size_t alignment = kSlabAlignment,
                  const File* file = nullptr);
void unmap_guarded(Range range) noexcept;

/// Zeroed memory for tables, of which only the touched pages cost anything. Throws std::bad_alloc.
void* map_sparse(std::size_t bytes);
void unmap(Range range) noexcept;

/// How much of `pages` is in memory now. What can't be asked about counts as not.
std::size_t bytes_in_memory(Range pages) noexcept;

/// Keeps anything else from being mapped there. False if some of it is in use.
bool occupy(Range range) noexcept;

bool hide_from_children(Range range) noexcept;

}  // namespace pinledger::os
