#include "backing/slab_file.hpp"

#include <algorithm>
#include <atomic>

namespace pinledger::backing {
namespace {

// A forked child starts with its parent's count, which only makes it keep fewer.
constinit std::atomic<std::uint64_t> kept_descriptors{0};

}  // namespace

SlabFile::SlabFile(std::size_t bytes) {
  file_.emplace([bytes] { return os::make_memory_file(os::kSlabFileName, bytes); });
  if (!file_->file()) file_.reset();
}

void SlabFile::keep_if_spare(bool is_only_check) noexcept {
  // select() can't take a descriptor above 1,023, however high the limit is.
  constexpr std::uint64_t kMostKept = 256;
  const std::lock_guard lock(mutex_);
  if (!file_) return;
  const std::uint64_t limit = os::descriptor_limit().value_or(0);
  const std::uint64_t share = std::min(limit / 8, kMostKept);
  // The kernel gives out the lowest free number, so a high one means that few are left.
  const bool many_are_free = static_cast<std::uint64_t>(file_->file().descriptor()) < limit / 2;
  is_counted_ = ++kept_descriptors <= (is_only_check ? share : share / 4 * 3) && many_are_free;
  if (is_counted_) return;
  --kept_descriptors;
  file_.reset();
}

os::SealAnswer SlabFile::seal(const os::System& system) noexcept {
  std::unique_lock lock(mutex_);
  if (next_try_ && file_ && system.now() < *next_try_) return os::SealAnswer::pinned;
  const os::SealAnswer answer =
      file_ && file_->is_intact() ? os::seal_and_empty(file_->file()) : os::SealAnswer::unknown;
  if (answer == os::SealAnswer::pinned) {
    next_try_ = system.now() + pause_;
    pause_ = std::min(2 * pause_, std::chrono::seconds(60));
  } else {
    lock.unlock();
    close();
  }
  return answer;
}

void SlabFile::close() noexcept {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_counted_, false)) --kept_descriptors;
  file_.reset();
}

}  // namespace pinledger::backing
