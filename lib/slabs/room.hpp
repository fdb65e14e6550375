#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "os/memory_limits.hpp"
#include "slabs/announcement_board.hpp"

namespace pinledger::slabs {

/// The room under this process's memory limits, less what other pools are about to take.
///
/// The kernel's figures show memory only once it exists, so pools that grow at the same moment
/// would each count on the same room. Therefore a pool first claims what it is about to pin, and
/// only then reads the room. Of two that do so together, at least one sees the other's claim.
///
/// The pools of a process share one Room. Thread-safe. claim() and read() throw
/// os::OutOfDescriptors.
class Room {
 public:
  /// Use of(). Processes that share `ledger_folder` see each other even from different containers.
  Room(const os::System& system, const std::string& ledger_folder);
  static std::shared_ptr<Room> of(const os::System& system, const std::string& ledger_folder);

  /// Memory that is to be made.
  struct Growth {
    std::size_t bytes = 0;
    /// Names the part of a shared file that it lies in, or is empty. However many processes pin
    /// that part, it takes room once.
    std::string_view shared_file;
    os::NumaPolicy numa_policy = os::NumaPolicy::applies;
  };
  /// A small pin is too soon over for another process to follow its progress, and too small for its
  /// claim to stand in anyone's way.
  static bool is_large(std::size_t bytes) { return bytes >= std::size_t{1} << 20U; }

  /// Is announced to other processes for as long as it exists. It must not outlive its Room.
  class Claim {
   public:
    Claim() = default;
    Claim(Claim&& other) noexcept { swap(other); }
    Claim& operator=(Claim other) noexcept {
      swap(other);
      return *this;
    }
    Claim(const Claim&) = delete;
    ~Claim() { shrink_to(0); }

    void shrink_to(std::size_t bytes) noexcept;
    /// The memory now exists.
    void settle(bool charged_to_cgroup) noexcept;

   private:
    friend class Room;
    enum class State { pinning, charged, uncharged };
    void swap(Claim& other) noexcept;

    Room* room_ = nullptr;
    std::size_t bytes_ = 0;
    State state_ = State::pinning;
    bool in_shared_file_ = false;
  };
  Claim claim(const Growth& growth);

  struct Reading {
    std::vector<os::MemoryLimit> limits;
    bool others_are_pinning = false;  ///< other processes, so the room may soon be different
  };
  /// The room for `growth`. If it is claimed already, pass that claim, which is then left out.
  Reading read(const Growth& growth, const Claim* own = nullptr);

  /// The lowest limit as of the last read(), which is repeated if that was over a second ago.
  /// Absent if none has succeeded. It never waits for another thread's read().
  std::optional<std::uint64_t> recent_lowest_limit() noexcept;

  /// Hold this around claim() and read(), from the first look to the decision, so that the pools of
  /// this process don't refuse each other.
  [[nodiscard]] std::unique_lock<std::mutex> take_turn() { return std::unique_lock(turn_); }

 private:
  using Scope = os::MemoryLimits::Scope;
  struct Board {
    Board(const std::string& path, AnnouncementBoard::Slot slot, os::MemoryLimit::Kind scope)
        : board(path, slot), kind(scope) {}
    AnnouncementBoard board;
    os::MemoryLimit::Kind kind;
  };

  template <class Action>
  auto with_spare_descriptor(Action action);
  void open_boards(os::NumaPolicy policy);
  void post() noexcept;
  [[nodiscard]] std::uint64_t still_to_come(AnnouncementBoard::Slot slot,
                                            const Announcement& other) const;
  os::PoolUse use_of_others(const Scope& scope, std::uint64_t shared_file, Reading& reading) const;

  const os::System system_;
  const os::Procfs procfs_;
  const std::string ledger_folder_;
  const std::uint64_t namespace_hash_;  // a slot is this, xor the pid
  const bool procfs_has_our_pids_;

  std::atomic<std::uint64_t> lowest_{UINT64_MAX};
  std::mutex turn_;
  os::Clock::time_point lowest_read_at_;  // under turn_
  std::mutex mutex_;                      // for all that follows
  os::MemoryLimits limits_;
  os::File spare_descriptor_;
  std::map<std::string, Board> boards_;  // by path
  std::uint64_t pinning_ = 0;
  Announcement own_;  // as for a cgroup, but for `unseen`, which post() works out
};

}  // namespace pinledger::slabs
