#include "os/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <new>

#include <pinledger/error.hpp>

#include "base/text.hpp"

namespace pinledger::os {
namespace {

[[noreturn]] void refuse(std::size_t bytes, int error) {
  throw Error(PINLEDGER_OUT_OF_MEMORY, concat("the kernel would not provide ", format_bytes(bytes),
                                              ": ", describe_errno(error)));
}

}  // namespace

std::size_t page_size() { return static_cast<std::size_t>(::getpagesize()); }

std::size_t huge_page_size(const std::string& sysfs) {
  const auto bytes = read_number(sysfs + "/kernel/mm/transparent_hugepage/hpage_pmd_size");
  // With no sysfs, it is what one page of page table entries covers.
  return bytes && std::has_single_bit(*bytes) ? *bytes : page_size() / 8 * page_size();
}

Range map_guarded(std::size_t bytes, Pages pages, std::size_t alignment, const File* file) {
  const std::size_t guard = page_size();
  const std::size_t span = bytes + alignment + guard;
  void* raw = ::mmap(nullptr, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (raw == MAP_FAILED) refuse(bytes, errno);
  const Range whole{address_of(raw), span};
  const Range range{round_up(whole.begin + guard, alignment), bytes};
  unmap({whole.begin, range.begin - guard - whole.begin});
  unmap({range.end() + guard, whole.end() - range.end() - guard});

  const int sharing = pages == Pages::small_shared ? MAP_SHARED : MAP_PRIVATE;
  const int flags = sharing | MAP_FIXED | (file != nullptr ? 0 : MAP_ANONYMOUS);
  if (::mmap(range.pointer(), bytes, PROT_READ | PROT_WRITE, flags,
             file != nullptr ? file->descriptor() : -1, 0) == MAP_FAILED) {
    const int error = errno;
    unmap_guarded(range);
    refuse(bytes, error);
  }
  // Where huge pages are turned off, small ones do the same job more slowly.
  if (pages == Pages::huge_private) ::madvise(range.pointer(), bytes, MADV_HUGEPAGE);
  return range;
}

void unmap_guarded(Range range) noexcept {
  unmap({range.begin - page_size(), range.bytes + 2 * page_size()});
}

void* map_sparse(std::size_t bytes) {
  void* table = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (table == MAP_FAILED) throw std::bad_alloc();
  ::madvise(table, bytes, MADV_NOHUGEPAGE);
  return table;
}

void unmap(Range range) noexcept {
  if (range.bytes > 0) ::munmap(range.pointer(), range.bytes);
}

std::size_t bytes_in_memory(Range pages) noexcept {
  std::array<unsigned char, 4096> flags{};
  std::size_t count = 0;
  for (Address at = pages.begin; at < pages.end(); at += flags.size() * page_size()) {
    const std::size_t bytes = std::min(pages.end() - at, flags.size() * page_size());
    if (::mincore(pointer_to(at), bytes, flags.data()) != 0) break;
    for (std::size_t page = 0; page < bytes / page_size(); ++page) count += flags[page] & 1U;
  }
  return count * page_size();
}

bool occupy(Range range) noexcept {
  // The address is only a hint, which the kernel follows if the range is free.
  void* got = ::mmap(range.pointer(), range.bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (got == range.pointer()) return true;
  if (got != MAP_FAILED) ::munmap(got, range.bytes);
  return false;
}

bool hide_from_children(Range range) noexcept {
  return ::madvise(range.pointer(), range.bytes, MADV_DONTFORK) == 0;
}

}  // namespace pinledger::os
