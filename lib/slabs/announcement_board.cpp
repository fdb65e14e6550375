#include "slabs/announcement_board.hpp"

#include <fcntl.h>

#include <array>

#include "os/file_lock.hpp"
#include "os/kernel_file.hpp"

namespace pinledger::slabs {
namespace {

using Board = AnnouncementBoard;
using Figure = std::uint64_t Announcement::*;

// Other builds of the library read these offsets, so a figure keeps its place. They are posted in
// this order: a reader that finds `unseen` then finds the figures that explain it.
constexpr std::array<Figure, 5> kFigures{&Announcement::resident_target, &Announcement::shared_file,
                                         &Announcement::uncharged, &Announcement::total,
                                         &Announcement::unseen};

constexpr std::size_t kSlotLength = std::size_t{1} << Board::kFigureBits;
constexpr std::size_t kColumnLength = kSlotLength << Board::kSlotBits;

/// The offsets that hold one figure of every process.
Range column_of(Figure figure) {
  const auto place = std::find(kFigures.begin(), kFigures.end(), figure) - kFigures.begin();
  return {static_cast<Address>(place) * kColumnLength, kColumnLength};
}

Address offset_of(Figure figure, Board::Slot slot) {
  return column_of(figure).begin + slot * kSlotLength;
}

std::size_t length_of(std::uint64_t bytes) {
  return std::min(round_up(bytes, Board::kUnit) / Board::kUnit, kSlotLength - 1);
}

/// 0 for a lock of another shape, which is some other program's.
std::uint64_t bytes_of(Range lock) {
  return lock.begin % kSlotLength == 0 && lock.bytes < kSlotLength ? lock.bytes * Board::kUnit : 0;
}

}  // namespace

AnnouncementBoard::AnnouncementBoard(const std::string& path, Slot own)
    : file_(path, O_RDONLY | O_NONBLOCK), own_(own) {
  if (!file_.file()) os::throw_if_out_of_descriptors(path);
}

void AnnouncementBoard::post(const Announcement& announcement) noexcept {
  for (const Figure figure : kFigures) {
    const Address offset = offset_of(figure, own_);
    const std::size_t before = length_of(posted_.*figure);
    const std::size_t after = length_of(announcement.*figure);
    if (after == before) continue;
    // One call makes the change, so that a reader sees the old figure or the new one.
    const bool done = after > before ? os::try_lock(file_.file(), {offset, after}, os::Lock::shared)
                                     : os::try_lock(file_.file(), {offset + after, before - after},
                                                    os::Lock::none);
    if (done) posted_.*figure = announcement.*figure;
  }
}

void AnnouncementBoard::collect_unseen(std::map<Slot, Announcement>& others) const {
  const Range column = column_of(&Announcement::unseen);
  for (const Range lock : os::list_locks(file_.file(), column)) {
    if (bytes_of(lock) == 0) continue;
    const Slot slot = (lock.begin - column.begin) / kSlotLength;
    Announcement& other = others[slot];
    other.unseen = bytes_of(lock);
    for (const Figure figure :
         {&Announcement::uncharged, &Announcement::resident_target, &Announcement::shared_file}) {
      other.*figure =
          bytes_of(os::find_lock(file_.file(), {offset_of(figure, slot), 1}).value_or(Range{}));
    }
  }
}

std::uint64_t AnnouncementBoard::total_of_others() const {
  std::uint64_t sum = 0;
  for (const Range lock : os::list_locks(file_.file(), column_of(&Announcement::total))) {
    sum += bytes_of(lock);
  }
  return sum;
}

}  // namespace pinledger::slabs
