// The mappings of a process, from /proc/PID/maps or /proc/PID/smaps.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/range.hpp"
#include "os/file.hpp"

namespace pinledger::os {

struct Mapping {
  Range range;
  bool readable = false;
  bool writable = false;
  bool executable = false;
  bool shared = false;
  std::uint64_t offset = 0;
  FileId file;  ///< zero for private anonymous memory
  std::string path;
  std::optional<std::uint64_t> resident_bytes;  ///< only from smaps
};

/// Sorted by address.
using Mappings = std::vector<Mapping>;

/// Takes either file's text. Lines that make no sense are left out.
Mappings parse_mappings(std::string_view text);

/// Asks an open maps file for just the mappings that overlap `range`, without their paths. Absent
/// before Linux 6.11.
std::optional<Mappings> query_mappings(const File& maps, Range range);

/// The part of `mappings` that overlaps `range`.
std::span<const Mapping> overlapping(const Mappings& mappings, Range range);

/// Whether any of `range` is a mapping of `file`. A freed address is soon reused, but with another
/// inode.
bool maps_file(const Mappings& mappings, Range range, FileId file);

}  // namespace pinledger::os
