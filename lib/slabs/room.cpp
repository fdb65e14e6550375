#include "slabs/room.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/cleanup.hpp"
#include "base/text.hpp"
#include "os/kernel_file.hpp"
#include "slabs/shared_in_process.hpp"
#include "slabs/stable_hash.hpp"

namespace pinledger::slabs {
namespace {

using Kind = os::MemoryLimit::Kind;
using Slot = AnnouncementBoard::Slot;

constexpr Slot kPidLimit = Slot{1} << 22U;  // the kernel's PID_MAX_LIMIT

/// Pids repeat from one container to the next, so the slot depends on the PID namespace too.
std::uint64_t hash_own_namespace() {
  // A copy of procfs can't say which it is. Where none can, the time makes a clash unlikely.
  const auto inode = os::Procfs("/proc").pid_namespace(os::kSelf);
  return stable_hash(inode ? concat(*inode) : concat(os::Clock::now().time_since_epoch().count()),
                     AnnouncementBoard::kSlotBits);
}

std::uint64_t hash_shared_file(std::string_view name) {
  if (name.empty()) return 0;
  return (stable_hash(name, AnnouncementBoard::kFigureBits - 1) + 1) * AnnouncementBoard::kUnit;
}

std::optional<std::uint64_t> resident_bytes(const os::Procfs& procfs, os::Pid pid) {
  const std::string status = procfs.read(pid, "status").value_or("");
  const auto anonymous = os::find_figure(status, "RssAnon");
  const auto shared = os::find_figure(status, "RssShmem");
  return anonymous && shared ? std::optional(*anonymous + *shared) : std::nullopt;
}

}  // namespace

Room::Room(const os::System& system, const std::string& ledger_folder)
    : system_(system),
      procfs_(system.procfs),
      ledger_folder_(os::absolute(ledger_folder)),
      namespace_hash_(hash_own_namespace()),
      procfs_has_our_pids_(procfs_.own_pid().value_or(::getpid()) == ::getpid()),
      limits_(system) {}

std::shared_ptr<Room> Room::of(const os::System& system, const std::string& ledger_folder) {
  return shared_in_process<Room>(std::pair(system.procfs, system.sysfs), system, ledger_folder);
}

/// A program that has used up its descriptors can still grow, since one is kept aside for it.
template <class Action>
auto Room::with_spare_descriptor(Action action) {
  const Cleanup put_aside([&] {
    if (!spare_descriptor_) spare_descriptor_ = os::File::open("/", O_PATH);
  });
  try {
    return action();
  } catch (const os::OutOfDescriptors&) {
    if (!spare_descriptor_) throw;
    spare_descriptor_ = os::File();
    return action();
  }
}

/// Also on cgroups with no limit, since one may be set while this process is idle.
void Room::open_boards(os::NumaPolicy policy) {
  const std::vector<Scope>& scopes = limits_.locate(policy);
  // Other threads may be pinning under another NUMA policy, or since before a move.
  if (pinning_ == 0) {
    std::erase_if(boards_, [&](const auto& entry) {
      return entry.first != ledger_folder_ &&
             std::none_of(scopes.begin(), scopes.end(), [&](const Scope& scope) {
               return std::count(scope.paths.begin(), scope.paths.end(), entry.first) > 0;
             });
    });
  }
  const Slot slot = namespace_hash_ ^ static_cast<Slot>(::getpid());
  const Cleanup post_on_new_ones([&] { post(); });
  boards_.try_emplace(ledger_folder_, ledger_folder_, slot, Kind::node);
  for (const Scope& scope : scopes) {
    for (const std::string& path : scope.paths) boards_.try_emplace(path, path, slot, scope.kind);
  }
}

void Room::post() noexcept {
  Announcement in_cgroup = own_;
  in_cgroup.unseen = pinning_ + own_.uncharged;
  const Announcement elsewhere{
      .unseen = pinning_, .resident_target = own_.resident_target, .shared_file = own_.shared_file};
  for (auto& [path, entry] : boards_) {
    entry.board.post(entry.kind == Kind::cgroup ? in_cgroup : elsewhere);
  }
}

Room::Claim Room::claim(const Growth& growth) {
  Claim claim;
  if (growth.bytes == 0) return claim;
  const std::lock_guard lock(mutex_);
  const auto resident = with_spare_descriptor([&] {
    open_boards(growth.numa_policy);
    return is_large(growth.bytes) ? resident_bytes(procfs_, os::kSelf) : std::nullopt;
  });
  claim.room_ = this;
  claim.bytes_ = growth.bytes;
  claim.in_shared_file_ = !growth.shared_file.empty();
  // These two stay posted after the pin: a reader may be between `unseen` and them.
  own_.shared_file = pinning_ == 0 ? hash_shared_file(growth.shared_file) : 0;
  if (resident) {
    own_.resident_target = *resident + pinning_ + growth.bytes;
  } else if (pinning_ > 0 && own_.resident_target > 0) {
    own_.resident_target += growth.bytes;
  } else {
    own_.resident_target = 0;
  }
  pinning_ += growth.bytes;
  if (!claim.in_shared_file_) own_.total += growth.bytes;
  post();
  return claim;
}

void Room::Claim::swap(Claim& other) noexcept {
  std::swap(room_, other.room_);
  std::swap(bytes_, other.bytes_);
  std::swap(state_, other.state_);
  std::swap(in_shared_file_, other.in_shared_file_);
}

void Room::Claim::shrink_to(std::size_t bytes) noexcept {
  if (bytes >= bytes_) return;
  const std::size_t less = std::exchange(bytes_, bytes) - bytes;
  const std::lock_guard lock(room_->mutex_);
  Announcement& own = room_->own_;
  if (state_ == State::pinning) {
    room_->pinning_ -= less;
    own.resident_target = minus_or_zero(own.resident_target, less);
  }
  if (state_ == State::uncharged) own.uncharged -= less;
  if (!in_shared_file_) own.total -= less;
  room_->post();
}

void Room::Claim::settle(bool charged_to_cgroup) noexcept {
  if (room_ == nullptr || state_ != State::pinning) return;
  const std::lock_guard lock(room_->mutex_);
  state_ = charged_to_cgroup ? State::charged : State::uncharged;
  room_->pinning_ -= bytes_;
  if (!charged_to_cgroup) room_->own_.uncharged += bytes_;
  room_->post();
}

/// A large pin takes minutes, and the kernel's figures show it page by page. Counting all of it on
/// top of those would refuse ranks that do fit.
std::uint64_t Room::still_to_come(Slot slot, const Announcement& other) const {
  const std::uint64_t pinning = minus_or_zero(other.unseen, other.uncharged);
  const Slot pid = slot ^ namespace_hash_;
  const bool in_our_namespace = pid > 0 && pid < kPidLimit && procfs_has_our_pids_;
  if (pinning == 0 || other.resident_target == 0 || !in_our_namespace) return pinning;
  const auto resident = resident_bytes(procfs_, static_cast<os::Pid>(pid));
  return resident ? std::min(pinning, minus_or_zero(other.resident_target, *resident)) : pinning;
}

os::PoolUse Room::use_of_others(const Scope& scope, std::uint64_t shared_file,
                                Reading& reading) const {
  os::PoolUse use;
  std::map<Slot, Announcement> others;
  for (const std::string& path : scope.paths) {
    const AnnouncementBoard& board = boards_.at(path).board;
    board.collect_unseen(others);
    if (scope.kind == Kind::cgroup) use.total += board.total_of_others();
  }
  if (scope.kind == Kind::node) boards_.at(ledger_folder_).board.collect_unseen(others);

  std::map<std::uint64_t, std::uint64_t> to_come_by_file;
  for (const auto& [slot, other] : others) {
    use.unseen += std::min(other.uncharged, other.unseen);
    if (other.unseen <= other.uncharged) continue;
    reading.others_are_pinning = true;
    const std::uint64_t to_come = still_to_come(slot, other);
    if (other.shared_file == 0) {
      use.unseen += to_come;
    } else if (other.shared_file != shared_file) {
      // A page that any of them has touched exists for all.
      std::uint64_t& least = to_come_by_file.try_emplace(other.shared_file, to_come).first->second;
      least = std::min(least, to_come);
    }
  }
  for (const auto& [file, bytes] : to_come_by_file) use.unseen += bytes;
  return use;
}

Room::Reading Room::read(const Growth& growth, const Claim* own) {
  const std::lock_guard lock(mutex_);
  const std::size_t claimed = own != nullptr ? own->bytes_ : 0;
  const std::uint64_t shared_file = hash_shared_file(growth.shared_file);
  Reading reading;
  reading.limits = with_spare_descriptor([&] {
    if (claimed == 0) open_boards(growth.numa_policy);
    // Claims come before the kernel's figures, so that memory which is made in between counts twice
    // and not never.
    return limits_.read([&](const Scope& scope) {
      os::PoolUse use = use_of_others(scope, shared_file, reading);
      use.unseen += pinning_ - claimed;
      if (scope.kind == Kind::cgroup) {
        use.unseen += own_.uncharged;
        use.total += own_.total - (shared_file == 0 ? claimed : 0);
      }
      return use;
    });
  });
  lowest_ = os::MemoryLimits::lowest_of(reading.limits).bytes;
  lowest_read_at_ = system_.now();
  return reading;
}

std::optional<std::uint64_t> Room::recent_lowest_limit() noexcept {
  const std::unique_lock turn(turn_, std::try_to_lock);
  if (turn && system_.now() - lowest_read_at_ >= std::chrono::seconds(1)) {
    try {
      read({});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the last figure stands
    }
  }
  const std::uint64_t lowest = lowest_;
  return lowest != UINT64_MAX ? std::optional(lowest) : std::nullopt;
}

}  // namespace pinledger::slabs
