#pragma once

#include <string>
#include <vector>

#include "base/range.hpp"
#include "os/fork.hpp"
#include "slabs/group_mirror.hpp"

namespace pinledger::slabs {

/// A pool's share of a budget that spans processes.
///
/// The budget is a range of offsets in an empty file, and a share is a lock on some of them. So the
/// kernel itself keeps the shares from adding up to more, and frees that of a killed process.
/// A GroupMirror keeps that true after the file was removed. Nothing waits for another member.
/// Not thread-safe, except for leave().
class GroupShare {
 public:
  /// Throws Error(SYSTEM_ERROR).
  GroupShare(const std::string& folder, const std::string& group, std::size_t budget);
  ~GroupShare();
  GroupShare(const GroupShare&) = delete;
  GroupShare& operator=(const GroupShare&) = delete;

  /// Takes all of `bytes`, which are whole pages, or nothing. Returns how much is lacking, or 0.
  std::size_t take(std::size_t bytes);
  void give_back(std::size_t bytes) noexcept;

  /// Removes the file if no other member is left.
  void leave() const noexcept;

 private:
  std::size_t take_up_to(std::size_t bytes);
  std::optional<Range> try_hold(Range wanted);
  [[nodiscard]] Range next_unheld(Address from) const;

  std::string path_;
  Range offsets_;
  GroupMirror mirror_;
  std::unique_ptr<os::UninheritedFile> file_;
  std::vector<Range> held_;  // in the order taken
};

}  // namespace pinledger::slabs
