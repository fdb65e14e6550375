#include "slabs/budget.hpp"

#include "base/text.hpp"
#include "os/memory.hpp"

namespace pinledger::slabs {
namespace {

/// What all the pools of the process have taken that the kernel's figures don't show.
struct Unseen {
  std::mutex deciding;
  std::atomic<std::size_t> unmade{0};
  std::atomic<std::size_t> outside_cgroup{0};
};

Unseen& unseen() { return process_local<Unseen>(); }

}  // namespace

Charge::~Charge() {
  if (budget_ == nullptr) return;
  unseen().unmade -= unmade_;
  unseen().outside_cgroup -= outside_cgroup_;
  budget_->give_back(bytes_);
}

void Charge::swap(Charge& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  std::swap(unmade_, other.unmade_);
  std::swap(outside_cgroup_, other.outside_cgroup_);
}

void Charge::settle(Backing backing) noexcept {
  if (backing == Backing::vmm) outside_cgroup_ = bytes_;
  unseen().outside_cgroup += outside_cgroup_;
  unseen().unmade -= std::exchange(unmade_, 0);
}

Budget::Budget(const Options& options, const os::System& system, const std::string& group_folder)
    : options_(options), limits_(system) {
  if (options.budget) {
    limit_ = *options.budget;
    origin_ = "the budget option";
  } else {
    const os::MemoryLimit lowest = limits_.lowest();
    limit_ = round_down(lowest.bytes / 10 * 9, os::page_size());
    origin_ = concat("90% of the ", format_bytes(lowest.bytes), " of ", lowest.source);
  }
  if (options.group_budget) {
    group_ = std::make_unique<GroupShare>(group_folder, options.group, *options.group_budget);
  }
}

Shortage Budget::over_budget(std::size_t bytes, std::size_t used) const {
  return {PINLEDGER_OVER_BUDGET,
          concat("pinning ", format_bytes(bytes), used > 0 ? " more" : "",
                 " would pass the budget of ", format_bytes(limit_), " (", origin_, ")"),
          used + bytes - limit_};
}

Shortage Budget::over_group_budget(std::size_t lacking) const {
  return {
      PINLEDGER_OVER_BUDGET,
      concat("it would pass the group_budget of ", format_bytes(options_.group_budget.value_or(0)),
             " of group ", in_quotes(options_.group), " by ", format_bytes(lacking)),
      lacking};
}

std::optional<Shortage> Budget::rules_out(std::size_t bytes) const {
  if (bytes > limit_) return over_budget(bytes, 0);
  const std::size_t group_budget = options_.group_budget.value_or(kUnlimited);
  if (bytes > group_budget) return over_group_budget(bytes - group_budget);
  return std::nullopt;
}

std::optional<Shortage> Budget::fit_to_room(Need& need) {
  // Read first: a slab that is finished meanwhile then counts twice, rather than not at all.
  const std::size_t unmade = unseen().unmade;
  for (const os::MemoryLimit& limit : limits_.read()) {
    if (!limit.room) continue;
    const std::size_t headroom = options_.headroom.value_or(std::min(limit.bytes / 20, 4_GiB));
    const std::size_t room =
        minus_or_zero(*limit.room, unmade + (limit.is_cgroup ? unseen().outside_cgroup.load() : 0));
    const std::size_t usable = minus_or_zero(room, headroom) + need.in_memory_already;
    const auto describe = [&](std::size_t left) {
      return concat(limit.source, " has ", format_bytes(left), " of room left under its limit of ",
                    format_bytes(limit.bytes), ", and ", format_bytes(headroom),
                    " is kept as headroom");
    };
    const bool fits = need.least <= usable;
    if (fits) need.wanted = std::min(need.wanted, round_down(usable, need.unit));
    const std::size_t taken = fits ? need.wanted : 0;
    if (usable - taken < headroom && !ran_low_) {
      warning_ = describe(minus_or_zero(room + need.in_memory_already, taken));
      ran_low_ = true;
    }
    if (!fits) return Shortage{PINLEDGER_OUT_OF_MEMORY, describe(room), need.least - usable};
  }
  return std::nullopt;
}

std::variant<Charge, Shortage> Budget::take(Need need) {
  const std::lock_guard lock(mutex_);
  if (need.least > limit_ - charged_) return over_budget(need.least, charged_);
  need.wanted = std::min(need.wanted, round_down(limit_ - charged_, need.unit));

  const std::lock_guard one_pool_at_a_time(unseen().deciding);
  if (auto shortage = fit_to_room(need)) return std::move(*shortage);
  if (group_ && (need.wanted == need.least || group_->take(need.wanted) > 0)) {
    if (const std::size_t lacking = group_->take(need.least)) return over_group_budget(lacking);
    need.wanted = need.least;
  }
  Charge charge;
  charge.budget_ = this;
  charge.bytes_ = need.wanted;
  charge.unmade_ = need.wanted - need.in_memory_already;
  charged_ += charge.bytes_;
  unseen().unmade += charge.unmade_;
  return charge;
}

void Budget::give_back(std::size_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  charged_ -= bytes;
  if (group_) group_->give_back(bytes);
}

std::optional<std::string> Budget::take_warning() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warning_, std::nullopt);
}

void Budget::leave_group() const noexcept {
  if (group_) group_->leave();
}

}  // namespace pinledger::slabs
