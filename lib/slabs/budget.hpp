#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <variant>

#include <pinledger/error.hpp>
#include <pinledger/options.hpp>

#include "slabs/group_share.hpp"
#include "slabs/room.hpp"

namespace pinledger::slabs {

/// Why there is no memory.
struct Shortage {
  Status status = PINLEDGER_OVER_BUDGET;
  std::string cause;
  std::optional<std::size_t> lacking;  ///< how much released memory would cure it, if that is known
  std::size_t smallest_useful_slab = kUnlimited;  ///< only smaller ones may be released for it
};

constexpr bool is_shortage(Status status) {
  return status == PINLEDGER_OVER_BUDGET || status == PINLEDGER_OUT_OF_MEMORY ||
         status == PINLEDGER_PIN_REFUSED || status == PINLEDGER_WOULD_WAIT;
}

/// The room that a pool leaves to others.
inline std::size_t headroom_under(const os::MemoryLimit& limit, const Options& options) {
  return options.headroom.value_or(std::min(limit.bytes / 20, 4_GiB));
}

class Budget;

/// Bytes taken from a budget, and given back when this ends.
class Charge {
 public:
  Charge() = default;
  Charge(Charge&& other) noexcept { swap(other); }
  Charge& operator=(Charge other) noexcept {
    swap(other);
    return *this;
  }
  Charge(const Charge&) = delete;
  ~Charge();

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  /// Moves up to `bytes` to another charge on the same budget.
  void pass_on(Charge& other, std::size_t bytes) noexcept;

  /// The memory now exists, so the node's figures include it, and a cgroup's if it is charged.
  void settle(bool charged_to_cgroup) noexcept;

 private:
  friend class Budget;
  void swap(Charge& other) noexcept;

  Budget* budget_ = nullptr;
  std::size_t bytes_ = 0;
  Room::Claim claim_;
};

/// Decides whether a pool may grow: by its own budget, its group's, and the room that is left under
/// each memory limit. Thread-safe.
class Budget {
 public:
  /// Throws Error(SYSTEM_ERROR) if the group can't be joined.
  Budget(const Options& options, const os::System& system, const std::string& group_folder);

  struct Need {
    std::size_t least = 0;
    std::size_t wanted = 0;
    std::size_t unit = 1;               ///< a power of two that divides both
    std::size_t in_memory_already = 0;  ///< counts against the budgets, but takes no room
    /// Names the part of a shared file that is to be pinned, in the same words in every process.
    /// Empty for other memory.
    std::string shared_file{};  // NOLINT(readability-redundant-member-init)
  };
  std::variant<Charge, Shortage> take(Need need);

  /// A shortage that no release could cure.
  [[nodiscard]] std::optional<Shortage> rules_out(std::size_t bytes) const;

  /// An automatic budget follows the memory limit: at once when the pool grows, and otherwise
  /// within a second. It is kUnlimited until that limit has been read.
  [[nodiscard]] std::size_t limit() const;

  /// Says how little room is left, the first time that it is asked after room ran low.
  std::optional<std::string> take_warning();

  void leave_group() const noexcept;

 private:
  friend class Charge;
  void give_back(std::size_t bytes) noexcept;
  [[nodiscard]] Room::Growth growth_for(const Need& need) const;
  std::variant<Room::Claim, Shortage> claim_room(Need& need);
  std::optional<Shortage> fit(Need& need, const std::vector<os::MemoryLimit>& limits);
  std::optional<Shortage> fit_to_room(Need& need, const os::MemoryLimit& limit);
  [[nodiscard]] std::optional<Shortage> check_budget(
      std::size_t bytes, std::size_t used, const std::vector<os::MemoryLimit>& limits) const;
  [[nodiscard]] std::size_t limit_under(const std::vector<os::MemoryLimit>& limits) const;
  [[nodiscard]] Shortage over_group_budget(std::size_t lacking) const;

  const Options& options_;
  const std::shared_ptr<Room> room_;

  std::mutex mutex_;
  std::size_t charged_ = 0;
  std::unique_ptr<GroupShare> group_;
  bool ran_low_ = false;
  std::optional<std::string> warning_;
};

}  // namespace pinledger::slabs
