#include "slabs/group_share.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include <pinledger/error.hpp>

#include "base/cleanup.hpp"
#include "base/text.hpp"
#include "os/file_lock.hpp"

namespace pinledger::slabs {
namespace {

/// Every member has a shared lock here, so only the last can make its lock exclusive.
constexpr Range kMembership{0, 1};

struct Taking {
  std::mutex mutex;
};

}  // namespace

GroupShare::GroupShare(const std::string& folder, const std::string& group, std::size_t budget)
    : path_(os::absolute(concat(folder, "/pinledger-group.", ::geteuid(), ".", group))),
      offsets_{kMembership.end(),
               round_down(std::min(budget, GroupMirror::kLargestBudget), GroupMirror::kUnit)},
      mirror_(folder, group, offsets_.begin) {
  const auto fail = [&](std::string_view reason) {
    throw Error(PINLEDGER_SYSTEM_ERROR, concat("can't join group ", in_quotes(group), " through ",
                                               in_quotes(path_), ": ", reason));
  };
  constexpr int kMostTries = 200;
  for (int tries = 0; tries < kMostTries; ++tries) {
    file_ =
        std::make_unique<os::UninheritedFile>(path_, O_CREAT | O_RDWR | O_NOFOLLOW | O_NONBLOCK);
    const os::File& file = file_->file();
    if (!file) fail(describe_errno(errno));
    const auto opened = file.status();
    if (!opened || !opened->regular || opened->user != ::geteuid()) {
      fail("it is not a plain file of this user's");
    }
    // The last member may have removed the file between our open and our lock.
    if (os::try_lock(file, kMembership, os::Lock::shared)) {
      if (const auto named = os::status_of(path_); named && named->id == opened->id) return;
    }
    os::pause_after_collision();
  }
  fail("it can't be locked");
}

GroupShare::~GroupShare() {
  for (const Range& range : held_) mirror_.let_go(range);
  leave();
}

void GroupShare::leave() const noexcept {
  const os::File& file = file_->file();
  // Giving up ours first lets one of two members that leave together find itself the last.
  os::try_lock(file, kMembership, os::Lock::none);
  if (!os::try_lock(file, kMembership, os::Lock::exclusive)) return;
  if (const auto status = file.status()) os::remove_if_same(path_, status->id);
  os::try_lock(file, kMembership, os::Lock::none);
}

std::size_t GroupShare::take(std::size_t bytes) {
  // The mirror shows a race between processes, but not one between two pools of this process.
  const std::lock_guard one_pool_at_a_time(process_local<Taking>().mutex);
  constexpr int kMostTries = 4;
  for (int tries = 1;; ++tries) {
    const std::size_t taken = take_up_to(bytes);
    if (taken == bytes) return 0;
    give_back(taken);
    if (taken == 0 || tries == kMostTries) return bytes - taken;
    // Two members may each have held a part of what would do for one.
    os::pause_after_collision();
  }
}

std::size_t GroupShare::take_up_to(std::size_t bytes) {
  std::size_t taken = 0;
  Cleanup undo([&] { give_back(taken); });
  for (Address at = offsets_.begin; taken < bytes;) {
    Range wanted = next_unheld(at);
    if (wanted.bytes == 0) break;
    wanted.bytes = std::min(wanted.bytes, bytes - taken);
    at = wanted.begin;
    held_.reserve(held_.size() + 1);
    while (at == wanted.begin) {
      const std::optional<Range> other = try_hold(wanted);
      if (!other) {
        const bool continues = !held_.empty() && held_.back().end() == wanted.begin;
        if (!continues) held_.push_back({wanted.begin, 0});
        held_.back().bytes += wanted.bytes;
        taken += wanted.bytes;
        at = wanted.end();
        break;
      }
      if (other->contains(at)) at = other->end();
      if (other->begin > at) wanted.bytes = other->begin - at;
    }
  }
  undo.cancel();
  return taken;
}

/// Absent on success. Otherwise the range of a member that is in the way, or an empty range if that
/// member has just let go.
std::optional<Range> GroupShare::try_hold(Range wanted) {
  const os::File& file = file_->file();
  if (os::try_lock(file, wanted, os::Lock::exclusive)) {
    const auto other = mirror_.try_hold(wanted);
    if (other) os::try_lock(file, wanted, os::Lock::none);
    return other;
  }
  if (errno == EAGAIN || errno == EACCES) {
    if (const auto other = os::find_lock(file, wanted)) return other;
  }
  throw Error(PINLEDGER_SYSTEM_ERROR,
              concat("can't lock ", in_quotes(path_), ": ", describe_errno(errno)));
}

/// The kernel would let us lock our own ranges again, so they must be stepped over.
Range GroupShare::next_unheld(Address from) const {
  std::vector<Range> sorted = held_;
  std::sort(sorted.begin(), sorted.end(), [](auto a, auto b) { return a.begin < b.begin; });
  for (const Range& range : sorted) {
    if (range.begin > from) return {from, range.begin - from};
    from = std::max(from, range.end());
  }
  return {from, minus_or_zero(offsets_.end(), from)};
}

void GroupShare::give_back(std::size_t bytes) noexcept {
  while (bytes > 0) {
    Range& last = held_.back();
    const std::size_t part = std::min(bytes, last.bytes);
    last.bytes -= part;
    bytes -= part;
    mirror_.let_go({last.end(), part});
    os::try_lock(file_->file(), {last.end(), part}, os::Lock::none);
    if (last.bytes == 0) held_.pop_back();
  }
}

}  // namespace pinledger::slabs
