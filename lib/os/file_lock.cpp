#include "os/file_lock.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <limits>
#include <thread>

#include "os/system.hpp"

namespace pinledger::os {
namespace {

struct flock describe(Range range, Lock kind) {
  struct flock lock {};
  lock.l_type = F_UNLCK;
  if (kind == Lock::shared) lock.l_type = F_RDLCK;
  if (kind == Lock::exclusive) lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  lock.l_start = static_cast<off_t>(range.begin);
  lock.l_len = static_cast<off_t>(range.bytes);
  return lock;
}

}  // namespace

bool try_lock(const File& file, Range range, Lock kind) {
  struct flock lock = describe(range, kind);
  return ::fcntl(file.descriptor(), F_OFD_SETLK, &lock) == 0;
}

std::optional<Range> find_lock(const File& file, Range range, Holders holders) {
  struct flock lock = describe(range, Lock::exclusive);
  // F_GETLK asks on behalf of the process, to which the kernel credits no lock of an open file.
  const int command = holders == Holders::all ? F_GETLK : F_OFD_GETLK;
  if (::fcntl(file.descriptor(), command, &lock) != 0) return std::nullopt;
  if (lock.l_type == F_UNLCK) return Range{};
  const off_t bytes =
      lock.l_len > 0 ? lock.l_len : std::numeric_limits<off_t>::max() - lock.l_start;
  return Range{static_cast<Address>(lock.l_start), static_cast<std::size_t>(bytes)};
}

std::vector<Range> list_locks(const File& file, Range range) {
  std::vector<Range> locks;
  std::vector<Range> unsearched;
  while (true) {
    // The kernel names any one lock, so both sides of it remain to be searched.
    if (const Range lock = find_lock(file, range).value_or(Range{}); lock.overlap(range) > 0) {
      locks.push_back(lock);
      if (lock.begin > range.begin) unsearched.push_back({range.begin, lock.begin - range.begin});
      if (lock.end() < range.end()) unsearched.push_back({lock.end(), range.end() - lock.end()});
    }
    if (unsearched.empty()) return locks;
    range = unsearched.back();
    unsearched.pop_back();
  }
}

void pause_after_collision() {
  const auto noise = Clock::now().time_since_epoch().count() + ::getpid() * 7919L;
  std::this_thread::sleep_for(std::chrono::microseconds(50 + noise % 500));
}

}  // namespace pinledger::os
