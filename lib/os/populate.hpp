// Makes pages resident, on several threads. That is most of the time that a pin takes.
#pragma once

#include <chrono>
#include <optional>

#include "base/range.hpp"
#include "os/file.hpp"
#include "os/system.hpp"

namespace pinledger::os {

/// To find a huge page the kernel may have to compact memory, which can take long. This bounds how
/// long. populate() updates it, so one object can span several calls.
struct HugePageEffort {
  static constexpr std::chrono::nanoseconds kFullAllowance = std::chrono::milliseconds(20);

  /// How far compaction may put the work behind the speed of the driver's own allocation.
  std::chrono::nanoseconds allowance = kFullAllowance;
  /// Fail, rather than make a range of small pages alone.
  bool needs_some = false;
  /// Huge pages were refused or too slow, so the rest of the range got small ones.
  bool given_up = false;
};

// NOLINTBEGIN(readability-redundant-member-init): the braces let callers leave fields out
struct Population {
  enum class Method {
    private_huge,  ///< for a new mapping that has asked for huge pages
    shared_huge,   ///< collapses shared memory into huge pages, and keeps its contents
    shared,        ///< keeps the contents, and the size of the pages
    // For the program's own memory. These never touch it, and leave out what the kernel refuses.
    as_if_read,
    as_if_written,
  };
  Method method = Method::shared;
  const File* file = nullptr;  ///< speeds up shared_huge, if the range maps this file
  std::uint64_t file_offset = 0;
  std::optional<int> numa_node{};  ///< by default, where the calling thread's own pages would go
  HugePageEffort* effort = nullptr;
  std::size_t hugetlb_page = 0;  ///< the size of the range's pages, if they are hugetlb pages
  bool spares_cpus = false;      ///< leaves a quarter of them to the program's other threads
};
// NOLINTEND(readability-redundant-member-init)

/// `range` is whole pages. Throws Error(OUT_OF_MEMORY).
void populate(Range range, const Population& how, const System& system);

}  // namespace pinledger::os
