#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <variant>

#include <pinledger/error.hpp>
#include <pinledger/options.hpp>

#include "os/memory_limits.hpp"
#include "slabs/group_share.hpp"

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

  /// The memory now exists, so the kernel's figures include it; but a cgroup's never include `vmm`.
  void settle(Backing backing) noexcept;

 private:
  friend class Budget;
  void swap(Charge& other) noexcept;

  Budget* budget_ = nullptr;
  std::size_t bytes_ = 0;
  std::size_t unmade_ = 0;
  std::size_t outside_cgroup_ = 0;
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
  };
  std::variant<Charge, Shortage> take(Need need);

  /// A shortage that no release could cure.
  [[nodiscard]] std::optional<Shortage> rules_out(std::size_t bytes) const;

  [[nodiscard]] std::size_t limit() const { return limit_; }

  /// Says how little room is left, the first time that it is asked after room ran low.
  std::optional<std::string> take_warning();

  void leave_group() const noexcept;

 private:
  friend class Charge;
  void give_back(std::size_t bytes) noexcept;
  std::optional<Shortage> fit_to_room(Need& need);
  [[nodiscard]] Shortage over_budget(std::size_t bytes, std::size_t used) const;
  [[nodiscard]] Shortage over_group_budget(std::size_t lacking) const;

  const Options& options_;
  os::MemoryLimits limits_;
  std::size_t limit_ = 0;
  std::string origin_;

  std::mutex mutex_;
  std::size_t charged_ = 0;
  std::unique_ptr<GroupShare> group_;
  bool ran_low_ = false;
  std::optional<std::string> warning_;
};

}  // namespace pinledger::slabs
