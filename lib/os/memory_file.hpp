// Files that exist only in memory, and have no path.
#pragma once

#include <functional>
#include <string_view>

#include "base/range.hpp"
#include "os/file.hpp"

namespace pinledger::os {

/// The names of the files behind slabs and regions, by which the audit knows them.
inline constexpr std::string_view kRegionFileName = "pinledger-region";
inline constexpr std::string_view kSlabFileName = "pinledger-slab";

/// `path` is as /proc/PID/maps shows it.
bool is_memory_file_named(std::string_view path, std::string_view name);

/// A file of `bytes` that has no pages yet, and can be sealed. On failure it is empty, with the
/// cause in errno: for one, `ulimit -f` applies to it.
File make_memory_file(std::string_view name, std::uint64_t bytes);

/// The same, of the node's hugetlb pages of the default size, to which `bytes` is rounded up. The
/// pages are set aside for it, so it fails with ENOMEM if too few are free.
File make_hugetlb_file(std::string_view name, std::uint64_t bytes);

/// The size of its pages, if they are hugetlb pages.
std::optional<std::size_t> hugetlb_page_size(const File& file) noexcept;

/// How much of a file exists in memory. Zero if that is not known.
std::uint64_t allocated_bytes(const File& file) noexcept;

/// Keeps other processes from taking the same part of a file, for as long as it exists. It also
/// works between processes that share one opening of the file.
class FileTurn {
 public:
  /// Waits for the turn, or until `gives_up` returns true. It then goes ahead without one.
  FileTurn(const File& file, Range part, const std::function<bool()>& gives_up);
  ~FileTurn();
  FileTurn(const FileTurn&) = delete;
  FileTurn& operator=(const FileTurn&) = delete;

 private:
  [[nodiscard]] bool lock(short type) const noexcept;

  const File& file_;
  Range part_;
};

enum class SealAnswer {
  accepted,  ///< nothing maps it or pins it
  mapped,    ///< by some process, so nothing is known about pins
  pinned,    ///< by a driver, or by I/O in progress
  unknown,
};

/// Asks the kernel to seal the file against writes, which it does only if nothing can write to it.
/// If it does, this frees the pages too. The answer `pinned` takes 0.3 s.
SealAnswer seal_and_empty(const File& file) noexcept;

/// The process's limit on open files. Absent if it can't be read.
std::optional<std::uint64_t> descriptor_limit() noexcept;

}  // namespace pinledger::os
