#include "slabs/budget.hpp"

#include "base/text.hpp"
#include "os/file_lock.hpp"
#include "os/kernel_file.hpp"
#include "os/memory.hpp"

namespace pinledger::slabs {
namespace {

std::size_t automatic_budget(std::uint64_t memory_limit) {
  return round_down(memory_limit / 10 * 9, os::page_size());
}

std::string describe_room(const os::MemoryLimit& limit, std::size_t left, std::size_t headroom) {
  const bool numa = limit.kind == os::MemoryLimit::Kind::numa;
  std::string text =
      concat(limit.source, numa ? ", to which the process is bound," : "", " has ",
             format_bytes(left), " of room left under its limit of ", format_bytes(limit.bytes),
             ", and ", format_bytes(headroom), " is kept as headroom");
  if (limit.pools.unseen > 0) {
    text += concat(" (", format_bytes(limit.pools.unseen),
                   " that pools are pinning now, or hold in vmm slabs, counts as used)");
  }
  if (limit.hugetlb > limit.bytes / 10) {
    text += concat(" (", format_bytes(*limit.hugetlb), " is set aside as hugetlb pages)");
  }
  return text;
}

Shortage unknown_room(const os::OutOfDescriptors& error) {
  return {PINLEDGER_OUT_OF_MEMORY,
          concat("the memory limits can't be read, so growing is not safe: ", error.what()),
          std::nullopt, 0};
}

}  // namespace

Charge::~Charge() {
  if (budget_ != nullptr) budget_->give_back(bytes_);
}

void Charge::swap(Charge& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  std::swap(claim_, other.claim_);
}

void Charge::pass_on(Charge& other, std::size_t bytes) noexcept {
  const std::size_t moved = std::min(bytes, bytes_);
  bytes_ -= moved;
  other.bytes_ += moved;
}

void Charge::settle(bool charged_to_cgroup) noexcept { claim_.settle(charged_to_cgroup); }

Budget::Budget(const Options& options, const os::System& system, const std::string& group_folder)
    : options_(options), room_(Room::of(system, group_folder)) {
  if (options.group_budget) {
    group_ = std::make_unique<GroupShare>(group_folder, options.group, *options.group_budget);
  }
  // Afresh, since an older pool's reading may be a second old.
  try {
    const auto turn = room_->take_turn();
    room_->read(growth_for({}));
  } catch (const os::OutOfDescriptors&) {  // NOLINT(bugprone-empty-catch): growth tries again
  }
}

std::size_t Budget::limit() const {
  if (options_.budget) return *options_.budget;
  const auto lowest = room_->recent_lowest_limit();
  return lowest ? automatic_budget(*lowest) : kUnlimited;
}

std::size_t Budget::limit_under(const std::vector<os::MemoryLimit>& limits) const {
  if (options_.budget) return *options_.budget;
  return automatic_budget(os::MemoryLimits::lowest_of(limits).bytes);
}

/// `limits` may be empty if the budget is not automatic.
std::optional<Shortage> Budget::check_budget(std::size_t bytes, std::size_t used,
                                             const std::vector<os::MemoryLimit>& limits) const {
  const std::size_t budget = limit_under(limits);
  // A limit that was lowered can leave the pool above its budget.
  if (used <= budget && bytes <= budget - used) return std::nullopt;
  std::string origin = "the budget option";
  if (!options_.budget) {
    const os::MemoryLimit& lowest = os::MemoryLimits::lowest_of(limits);
    origin = concat("90% of the ", format_bytes(lowest.bytes), " of ", lowest.source);
  }
  return Shortage{PINLEDGER_OVER_BUDGET,
                  concat("pinning ", format_bytes(bytes), used > 0 ? " more" : "",
                         " would pass the budget of ", format_bytes(budget), " (", origin, ")"),
                  used + bytes - budget};
}

Shortage Budget::over_group_budget(std::size_t lacking) const {
  return {
      PINLEDGER_OVER_BUDGET,
      concat("it would pass the group_budget of ", format_bytes(options_.group_budget.value_or(0)),
             " of group ", in_quotes(options_.group), " by ", format_bytes(lacking)),
      lacking};
}

std::optional<Shortage> Budget::rules_out(std::size_t bytes) const {
  if (bytes > limit()) {
    Room::Reading reading;
    try {
      // The memory limit may just have been raised.
      const auto turn = room_->take_turn();
      if (!options_.budget) reading = room_->read(growth_for({}));
    } catch (const os::OutOfDescriptors& error) {
      return unknown_room(error);
    }
    if (auto shortage = check_budget(bytes, 0, reading.limits)) return shortage;
  }
  const std::size_t group_budget = options_.group_budget.value_or(kUnlimited);
  if (bytes > group_budget) return over_group_budget(bytes - group_budget);
  return std::nullopt;
}

std::optional<Shortage> Budget::fit_to_room(Need& need, const os::MemoryLimit& limit) {
  // Where a cgroup's use can't be read, at least its pools' memory is known.
  const std::size_t room = limit.room.value_or(minus_or_zero(limit.bytes, limit.pools.total));
  const std::size_t headroom = headroom_under(limit, options_);
  const std::size_t usable = minus_or_zero(room, headroom) + need.in_memory_already;
  const bool fits = need.least <= usable;
  if (fits) need.wanted = std::min(need.wanted, round_down(usable, need.unit));
  const std::size_t taken = fits ? need.wanted : 0;
  if (usable - taken < headroom && !ran_low_) {
    warning_ = describe_room(limit, minus_or_zero(room + need.in_memory_already, taken), headroom);
    ran_low_ = true;
  }
  if (fits) return std::nullopt;
  return Shortage{PINLEDGER_OUT_OF_MEMORY, describe_room(limit, room, headroom),
                  need.least - usable};
}

/// Cuts `need.wanted` down to what the budget and every limit allow.
std::optional<Shortage> Budget::fit(Need& need, const std::vector<os::MemoryLimit>& limits) {
  if (auto shortage = check_budget(need.least, charged_, limits)) return shortage;
  need.wanted = std::min(need.wanted, round_down(limit_under(limits) - charged_, need.unit));
  for (const os::MemoryLimit& limit : limits) {
    if (auto shortage = fit_to_room(need, limit)) return shortage;
  }
  return std::nullopt;
}

Room::Growth Budget::growth_for(const Need& need) const {
  return {need.wanted - need.in_memory_already, need.shared_file,
          options_.numa >= 0 ? os::NumaPolicy::replaced : os::NumaPolicy::applies};
}

std::variant<Room::Claim, Shortage> Budget::claim_room(Need& need) {
  // Each try pauses for half a millisecond at most.
  constexpr int kMostRefusals = 4;
  constexpr int kMostTries = 64;
  int refusals = 0;
  const std::size_t wanted = need.wanted;
  const auto turn = room_->take_turn();
  for (int tries = 1;; ++tries) {
    need.wanted = wanted;
    std::optional<Shortage> shortage;
    Room::Reading reading;
    // Look before claiming, or a request that can never fit would get others refused meanwhile.
    const bool looks_first = Room::is_large(growth_for(need).bytes);
    if (looks_first) {
      reading = room_->read(growth_for(need));
      shortage = fit(need, reading.limits);
    }
    // To fail only after the claim is a collision with another process, and no refusal.
    if (shortage || !looks_first) ++refusals;
    if (!shortage) {
      Room::Claim claim = room_->claim(growth_for(need));
      reading = room_->read(growth_for(need), &claim);
      shortage = fit(need, reading.limits);
      if (!shortage) return claim;
    }
    // Processes that claimed together may all have stepped back, though there is room for some.
    const bool may_pass = shortage->status == PINLEDGER_OUT_OF_MEMORY && reading.others_are_pinning;
    if (!may_pass || refusals == kMostRefusals || tries == kMostTries) return std::move(*shortage);
    os::pause_after_collision();
  }
}

std::variant<Charge, Shortage> Budget::take(Need need) {
  const std::lock_guard lock(mutex_);
  if (options_.budget) {
    if (auto shortage = fit(need, {})) return std::move(*shortage);
  }
  Charge charge;
  try {
    auto claimed = claim_room(need);
    if (auto* shortage = std::get_if<Shortage>(&claimed)) return std::move(*shortage);
    charge.claim_ = std::move(std::get<Room::Claim>(claimed));
  } catch (const os::OutOfDescriptors& error) {
    return unknown_room(error);
  }
  if (group_ && (need.wanted == need.least || group_->take(need.wanted) > 0)) {
    if (const std::size_t lacking = group_->take(need.least)) return over_group_budget(lacking);
    need.wanted = need.least;
  }
  charge.claim_.shrink_to(growth_for(need).bytes);
  charge.budget_ = this;
  charge.bytes_ = need.wanted;
  charged_ += charge.bytes_;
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
