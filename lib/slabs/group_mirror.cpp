#include "slabs/group_mirror.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.hpp"
#include "os/kernel_file.hpp"
#include "slabs/shared_in_process.hpp"
#include "slabs/stable_hash.hpp"

namespace pinledger::slabs {
namespace {

// The offset of a lock is a 1, 30 bits for the group, and 32 for the unit. The offsets below these
// belong to AnnouncementBoard.
constexpr Address kFirstOffset = Address{1} << 62U;
constexpr unsigned kGroupBits = 30;
constexpr unsigned kUnitBits = 32;

}  // namespace

GroupMirror::GroupMirror(const std::string& folder, const std::string& group, Address first)
    : first_(first) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(folder, error);
  const auto status = error ? std::nullopt : os::status_of(real);
  if (!status) return;
  const auto open = [&](const std::string& path, const std::string& name) {
    const auto named = os::status_of(path);
    if (!named) return;
    auto file = shared_in_process<os::UninheritedFile>(named->id, path, O_RDONLY | O_DIRECTORY);
    if (!file->file()) return os::throw_if_out_of_descriptors(path);
    const std::uint64_t key = stable_hash(concat(::geteuid(), "/", group, "/", name), kGroupBits);
    folders_.push_back({std::move(file), kFirstOffset + (key << kUnitBits)});
  };
  open(real, "");
  // The device tells apart the private /dev/shm mounts of jobs that share one /dev.
  open(real.parent_path(), concat(real.filename().native(), "/", status->id.device));
}

Range GroupMirror::in_folder(const Folder& folder, Range range) const {
  const std::size_t first_unit = (range.begin - first_) / kUnit;
  return {folder.base + first_unit, round_up(range.end() - first_, kUnit) / kUnit - first_unit};
}

std::optional<Range> GroupMirror::find_holder(Range range, os::Holders holders) const {
  for (const Folder& folder : folders_) {
    const Range lock =
        os::find_lock(folder.file->file(), in_folder(folder, range), holders).value_or(Range{});
    // One that reaches outside the group's offsets is some other program's.
    if (lock.bytes > 0 && lock.overlap({folder.base, Address{1} << kUnitBits}) == lock.bytes) {
      return Range{first_ + (lock.begin - folder.base) * kUnit, lock.bytes * kUnit};
    }
  }
  return std::nullopt;
}

std::optional<Range> GroupMirror::try_hold(Range range) noexcept {
  // The pools of this process share the descriptors, so only this first look can find them.
  if (const auto holder = find_holder(range, os::Holders::all)) return holder;
  for (const Folder& folder : folders_) {
    os::try_lock(folder.file->file(), in_folder(folder, range), os::Lock::shared);
  }
  const auto rival = find_holder(range, os::Holders::others);
  if (rival) let_go(range);
  return rival;
}

void GroupMirror::let_go(Range range) noexcept {
  for (const Folder& folder : folders_) {
    os::try_lock(folder.file->file(), in_folder(folder, range), os::Lock::none);
  }
}

}  // namespace pinledger::slabs
