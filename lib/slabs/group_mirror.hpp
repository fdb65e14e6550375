#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/range.hpp"
#include "os/file_lock.hpp"
#include "os/fork.hpp"

namespace pinledger::slabs {

/// A second copy of a group's locks, which outlasts the group's file.
///
/// systemd and schedulers clear /dev/shm under running jobs. A pool that joins afterwards makes a
/// new file, in which nothing is locked. So members also lock their ranges on the folder itself,
/// and on its parent in case the folder is removed too. A folder takes only shared locks, so a
/// member locks first, and then looks whether it is alone. Not thread-safe.
class GroupMirror {
 public:
  /// Ranges are whole units, within the largest budget.
  static constexpr std::size_t kUnit = 4096;
  static constexpr std::size_t kLargestBudget = kUnit * UINT32_MAX;

  /// The budget starts at offset `first` of the group's file. A folder that may not be read is left
  /// out. Throws os::OutOfDescriptors.
  GroupMirror(const std::string& folder, const std::string& group, Address first);

  /// Absent on success. Otherwise the range of a member that is in the way. The pools of a process
  /// must take turns to call it.
  std::optional<Range> try_hold(Range range) noexcept;
  void let_go(Range range) noexcept;

 private:
  struct Folder {
    std::shared_ptr<os::UninheritedFile> file;
    Address base = 0;  ///< where this group's locks start
  };

  [[nodiscard]] Range in_folder(const Folder& folder, Range range) const;
  [[nodiscard]] std::optional<Range> find_holder(Range range, os::Holders holders) const;

  Address first_;
  std::vector<Folder> folders_;
};

}  // namespace pinledger::slabs
