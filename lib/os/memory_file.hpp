// Files that exist only in memory, and have no path.
#pragma once

#include <string_view>

#include "os/file.hpp"

namespace pinledger::os {

/// The name of the file behind a pool's slab.
inline constexpr std::string_view kSlabFileName = "pinledger-slab";

/// `path` is as /proc/PID/maps shows it.
bool is_memory_file_named(std::string_view path, std::string_view name);

/// A file of `bytes` that has no pages yet, and can be sealed. On failure it is empty, with the
/// cause in errno: for one, `ulimit -f` applies to it.
File make_memory_file(std::string_view name, std::uint64_t bytes);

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
