#include "os/maps.hpp"

#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/text.hpp"

namespace pinledger::os {
namespace {

/// The argument of PROCMAP_QUERY, which older headers lack.
struct MappingQuery {
  static constexpr std::uint64_t kReadable = 1;
  static constexpr std::uint64_t kWritable = 2;
  static constexpr std::uint64_t kExecutable = 4;
  static constexpr std::uint64_t kShared = 8;
  static constexpr std::uint64_t kAtOrAfter = 16;

  std::uint64_t size = sizeof(MappingQuery);
  std::uint64_t wanted = kAtOrAfter;
  std::uint64_t address = 0;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t flags = 0;
  std::uint64_t page_bytes = 0;
  std::uint64_t offset = 0;
  std::uint64_t inode = 0;
  std::uint32_t device_major = 0;
  std::uint32_t device_minor = 0;
  std::array<std::uint64_t, 3> name_and_build_id{};
};

std::optional<Mapping> parse_heading(std::string_view addresses, std::string_view rest) {
  const auto begin = parse_number(take_until(addresses, '-'), 16);
  const auto end = parse_number(addresses, 16);
  const std::string_view permissions = take_word(rest);
  const auto offset = parse_number(take_word(rest), 16);
  std::string_view device = take_word(rest);
  const auto device_major = parse_number<unsigned>(take_until(device, ':'), 16);
  const auto device_minor = parse_number<unsigned>(device, 16);
  const auto inode = parse_number(take_word(rest));
  if (!begin || !end || *end <= *begin || permissions.size() != 4 || !offset || !device_major ||
      !device_minor || !inode) {
    return std::nullopt;
  }
  return Mapping{.range = {*begin, *end - *begin},
                 .readable = permissions[0] == 'r',
                 .writable = permissions[1] == 'w',
                 .executable = permissions[2] == 'x',
                 .shared = permissions[3] == 's',
                 .offset = *offset,
                 .file = {makedev(*device_major, *device_minor), *inode},
                 .path = std::string(trimmed(rest)),
                 .resident_bytes = std::nullopt};
}

}  // namespace

Mappings parse_mappings(std::string_view text) {
  Mappings mappings;
  bool in_mapping = false;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    const std::string_view first = take_word(line);
    if (!first.ends_with(':')) {
      auto mapping = parse_heading(first, line);
      in_mapping = mapping.has_value();
      if (!mapping) continue;
      // The kernel repeats a range that changed between two reads. The later word stands.
      while (!mappings.empty() && mappings.back().range.end() > mapping->range.begin) {
        mappings.pop_back();
      }
      mappings.push_back(std::move(*mapping));
    } else if (in_mapping && (first == "Rss:" || first.ends_with("_Hugetlb:"))) {
      if (const auto kibibytes = parse_number(take_word(line))) {
        auto& resident = mappings.back().resident_bytes;
        resident = resident.value_or(0) + *kibibytes * 1024;
      }
    }
  }
  return mappings;
}

std::optional<Mappings> query_mappings(const File& maps, Range range) {
  Mappings found;
  for (Address at = range.begin; at < range.end(); at = found.back().range.end()) {
    MappingQuery query{.address = at};
    if (::ioctl(maps.descriptor(), _IOWR('f', 17, MappingQuery), &query) != 0) {
      if (errno != ENOENT) return std::nullopt;
      break;
    }
    if (query.begin >= range.end()) break;
    Mapping& mapping = found.emplace_back();
    mapping.range = {query.begin, query.end - query.begin};
    mapping.readable = (query.flags & MappingQuery::kReadable) != 0;
    mapping.writable = (query.flags & MappingQuery::kWritable) != 0;
    mapping.executable = (query.flags & MappingQuery::kExecutable) != 0;
    mapping.shared = (query.flags & MappingQuery::kShared) != 0;
    mapping.offset = query.offset;
    mapping.file = {makedev(query.device_major, query.device_minor), query.inode};
  }
  return found;
}

std::span<const Mapping> overlapping(const Mappings& mappings, Range range) {
  const auto first = std::partition_point(mappings.begin(), mappings.end(), [&](const Mapping& m) {
    return m.range.end() <= range.begin;
  });
  const auto last = std::partition_point(
      first, mappings.end(), [&](const Mapping& m) { return m.range.begin < range.end(); });
  return {first, last};
}

bool maps_file(const Mappings& mappings, Range range, FileId file) {
  const auto found = overlapping(mappings, range);
  return std::any_of(found.begin(), found.end(), [&](const Mapping& m) { return m.file == file; });
}

}  // namespace pinledger::os
