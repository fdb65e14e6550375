#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "os/fork.hpp"

namespace pinledger::slabs {

/// What a process tells the others that share a memory limit with it. Each figure is in bytes.
struct Announcement {
  /// What the kernel's figures don't show: it is still being pinned, or it is `uncharged`.
  std::uint64_t unseen = 0;
  /// In finished `vmm` slabs, which the kernel charges to no cgroup.
  std::uint64_t uncharged = 0;
  /// All that its pools hold or are pinning, except in shared files.
  std::uint64_t total = 0;
  /// Its resident memory once the pins have ended, by which others tell how far those have come.
  /// 0 if that is not known.
  std::uint64_t resident_target = 0;
  /// No size, but a multiple of AnnouncementBoard::kUnit that stands for the part of a shared file
  /// that is being pinned. 0 for other memory.
  std::uint64_t shared_file = 0;
};

/// A file or folder on which processes post their announcements.
///
/// Each figure is the length of a shared lock, at an offset that belongs to the process. A shared
/// lock needs only the right to read, so it works for any user, and on a cgroup's own folder even
/// where that is mounted read-only. It keeps nobody waiting, and it ends with its process.
/// Where the path can't be opened or locked, nothing is posted and nobody is seen. Not thread-safe.
class AnnouncementBoard {
 public:
  /// Names a process on the board. No two may have the same one.
  using Slot = std::uint64_t;
  static constexpr unsigned kSlotBits = 27;
  /// Figures are rounded up to this, and have at most so many bits of it.
  static constexpr std::uint64_t kUnit = 4096;
  static constexpr unsigned kFigureBits = 32;

  /// Throws os::OutOfDescriptors.
  AnnouncementBoard(const std::string& path, Slot own);

  void post(const Announcement& announcement) noexcept;

  /// Adds the other processes that have `unseen` bytes, without their `total`.
  void collect_unseen(std::map<Slot, Announcement>& others) const;
  /// The sum of the other processes' `total`.
  [[nodiscard]] std::uint64_t total_of_others() const;

 private:
  os::UninheritedFile file_;
  Slot own_;
  Announcement posted_;
};

}  // namespace pinledger::slabs
