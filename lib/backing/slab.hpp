#pragma once

#include <memory>

#include "base/range.hpp"
#include "driver/context.hpp"
#include "os/fork.hpp"
#include "os/numa_placement.hpp"

namespace pinledger::backing {

class Kind;
class SlabFile;

/// One registration with the driver. It only describes the memory, so it can be copied freely.
struct Slab {
  const Kind* kind = nullptr;
  driver::ContextRef owner;  ///< empty for pageable memory
  Range range;               ///< whole pages; one that two borrowed ranges share is in only one

  /// For a region, or memory of the program's own, the bytes that it named. Otherwise empty.
  Range borrowed;
  bool is_read_only = false;
  std::size_t part_bytes = 0;  ///< for a region, the size of each registration but the last

  /// The shared mapping behind it. Zero if it is private, or procfs could not be read.
  os::FileId file;
  std::uint64_t file_offset = 0;
  std::shared_ptr<SlabFile> open_file;  ///< only for shared huge pages

  os::NumaPlacement numa;

  /// Tells our registration from a later one at the same address. Zero if it is not known.
  driver::Id registration = 0;
  /// The node's pin counter rose when it was pinned, so that counter can check its release.
  bool pin_was_counted = false;

  os::ForkWatch forks;  ///< from before it was mapped
  bool hidden_from_children = false;

  [[nodiscard]] bool is_borrowed() const { return borrowed.bytes > 0; }
  [[nodiscard]] bool may_be_inherited() const { return !hidden_from_children && forks.saw_fork(); }
};

}  // namespace pinledger::backing
