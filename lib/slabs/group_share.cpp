#include "slabs/group_share.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include <pinledger/error.hpp>

#include "base/cleanup.hpp"
#include "base/text.hpp"
#include "os/file_lock.hpp"
#include "os/system.hpp"

namespace pinledger::slabs {
namespace {

/// Every member has a shared lock here, so only the last can make its lock exclusive.
constexpr Range kMembership{0, 1};
constexpr std::size_t kLargestBudget = std::size_t{1} << 62U;

/// Of a length that differs between processes, so that two which collided don't again.
void pause_briefly() {
  const auto noise = os::Clock::now().time_since_epoch().count() + ::getpid() * 7919L;
  std::this_thread::sleep_for(std::chrono::microseconds(50 + noise % 500));
}

}  // namespace

GroupShare::GroupShare(const std::string& folder, const std::string& group, std::size_t budget)
    : path_(os::absolute(concat(folder, "/pinledger-group.", ::geteuid(), ".", group))),
      offsets_{kMembership.end(), std::min(budget, kLargestBudget)} {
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
    pause_briefly();
  }
  fail("it can't be locked");
}

GroupShare::~GroupShare() { leave(); }

void GroupShare::leave() const noexcept {
  const os::File& file = file_->file();
  // Giving up ours first lets one of two members that leave together find itself the last.
  os::try_lock(file, kMembership, os::Lock::none);
  if (!os::try_lock(file, kMembership, os::Lock::exclusive)) return;
  if (const auto status = file.status()) os::remove_if_same(path_, status->id);
  os::try_lock(file, kMembership, os::Lock::none);
}

std::size_t GroupShare::take(std::size_t bytes) {
  constexpr int kMostTries = 4;
  for (int tries = 1;; ++tries) {
    const std::size_t taken = take_up_to(bytes);
    if (taken == bytes) return 0;
    give_back(taken);
    if (taken == 0 || tries == kMostTries) return bytes - taken;
    // Two members may each have held a part of what would do for one.
    pause_briefly();
  }
}

std::size_t GroupShare::take_up_to(std::size_t bytes) {
  const os::File& file = file_->file();
  std::size_t taken = 0;
  Cleanup undo([&] { give_back(taken); });
  for (Address at = offsets_.begin; taken < bytes;) {
    Range wanted = next_unheld(at);
    if (wanted.bytes == 0) break;
    wanted.bytes = std::min(wanted.bytes, bytes - taken);
    at = wanted.begin;
    held_.reserve(held_.size() + 1);
    while (at == wanted.begin) {
      if (os::try_lock(file, wanted, os::Lock::exclusive)) {
        const bool continues = !held_.empty() && held_.back().end() == wanted.begin;
        if (!continues) held_.push_back({wanted.begin, 0});
        held_.back().bytes += wanted.bytes;
        taken += wanted.bytes;
        at = wanted.end();
        break;
      }
      const auto other =
          errno == EAGAIN || errno == EACCES ? os::find_lock(file, wanted) : std::nullopt;
      if (!other) {
        throw Error(PINLEDGER_SYSTEM_ERROR,
                    concat("can't lock ", in_quotes(path_), ": ", describe_errno(errno)));
      }
      if (other->contains(at)) at = other->end();
      if (other->begin > at) wanted.bytes = other->begin - at;
    }
  }
  undo.cancel();
  return taken;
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
    os::try_lock(file_->file(), {last.end(), part}, os::Lock::none);
    if (last.bytes == 0) held_.pop_back();
  }
}

}  // namespace pinledger::slabs
