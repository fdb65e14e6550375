#include "pool/releaser.hpp"

#include <set>

#include "base/log.hpp"
#include "base/text.hpp"
#include "driver/pin_scope.hpp"

namespace pinledger::detail {
namespace {

using Standing = Holding::Standing;

bool any_slab(const Holding& /*holding*/) { return true; }

auto keeping(std::size_t bytes) {
  return [bytes](std::size_t /*empty_bytes*/) { return bytes; };
}

}  // namespace

std::size_t Releaser::trim(std::size_t keep_bytes) {
  return release_chosen({any_slab, keeping(keep_bytes)});
}

std::size_t Releaser::release_all() { return release_chosen({any_slab, keeping(0), true}); }

Releaser::Choice Releaser::excess_spare() const {
  const auto spare = [](const Holding& holding) {
    return holding.standing == Standing::in_heap && !holding.asked_for;
  };
  return {spare, keeping(options_.max_spare)};
}

std::size_t Releaser::release_excess_spare() { return release_chosen(excess_spare()); }

std::size_t Releaser::excess_spare_above(std::size_t slab_bytes) {
  std::size_t bytes = 0;
  for (const Candidate& candidate : choose(excess_spare())) {
    if (candidate.bytes > slab_bytes) bytes += candidate.bytes;
  }
  return bytes;
}

std::size_t Releaser::release_for(const slabs::Shortage& shortage) {
  // A slab that was set aside would only be pinned again, at the same address.
  const auto useless = [&](const Holding& holding) {
    return holding.standing == Standing::in_heap && holding.bytes() < shortage.smallest_useful_slab;
  };
  return release_chosen({useless, [&](std::size_t empty_bytes) {
                           const std::size_t lacking = shortage.lacking.value_or(empty_bytes);
                           return lacking <= empty_bytes ? empty_bytes - lacking : kUnlimited;
                         }});
}

std::size_t Releaser::release_idle(heap::Heap& heap) {
  const os::Clock::time_point now = system_.now();
  std::set<Address> idle;
  for (const heap::EmptySlab& slab : heap.ranges().survey_empty_slabs()) {
    if (slab.idle) idle.insert(slab.range.begin);
  }
  {
    const std::lock_guard lock(inventory_.mutex);
    for (Holding& holding : inventory_.holdings) {
      if (!idle.contains(holding.slab.range.begin)) holding.empty_since = now;
    }
  }
  const auto overdue = [&](const Holding& holding) {
    return holding.standing == Standing::in_heap && !holding.asked_for &&
           idle.contains(holding.slab.range.begin) &&
           now - holding.empty_since >= options_.release_after.value_or(kNever);
  };
  return release_chosen({overdue, keeping(0)});
}

std::vector<Releaser::Candidate> Releaser::choose(const Choice& choice) {
  std::vector<Candidate> empty;
  std::size_t empty_bytes = 0;
  {
    const std::lock_guard lock(inventory_.mutex);
    for (const Holding& holding : inventory_.holdings) {
      const bool is_empty = holding.standing == Standing::set_aside ||
                            (holding.standing == Standing::in_heap &&
                             holding.heap->ranges().is_empty_slab(holding.slab.range.begin));
      if (!is_empty || !choice.eligible(holding)) continue;
      empty.push_back({holding.serial, holding.bytes()});
      empty_bytes += holding.bytes();
    }
  }
  // Keep the largest that fit, since they can serve the most.
  std::stable_sort(empty.begin(), empty.end(), [](auto a, auto b) { return a.bytes > b.bytes; });
  std::size_t keep = choice.keep(empty_bytes);
  std::vector<Candidate> chosen;
  for (const Candidate& candidate : empty) {
    if (candidate.bytes <= keep) {
      keep -= candidate.bytes;
    } else {
      chosen.push_back(candidate);
    }
  }
  return chosen;
}

std::unique_lock<std::mutex> Releaser::wait_for_turn() {
  if (const Generation* generation = generations_.newest()) generation->refuse_in_host_callback();
  return std::unique_lock(releasing_);
}

std::size_t Releaser::release_chosen(const Choice& choice) {
  // With nothing to release, don't queue behind another thread's unpin.
  if (choose(choice).empty()) return 0;
  const auto one_at_a_time = wait_for_turn();
  backing::ForkedChildren children(procfs_);
  std::size_t released = 0;
  for (const Candidate& candidate : choose(choice)) {
    if (const auto holding = withdraw(candidate.serial, children, choice.even_if_inherited)) {
      released += release(*holding, Standing::set_aside);
    }
  }
  books_.publish();
  return released;
}

Releaser::Place Releaser::find(std::uint64_t serial) {
  return std::find_if(inventory_.holdings.begin(), inventory_.holdings.end(),
                      [&](const Holding& holding) { return holding.serial == serial; });
}

/// Takes a slab out of the heap, unless it is in use again or releasing it would be in vain.
std::optional<Releaser::Place> Releaser::withdraw(std::uint64_t serial,
                                                  backing::ForkedChildren& children,
                                                  bool even_if_inherited) {
  std::unique_lock lock(inventory_.mutex);
  auto holding = find(serial);
  if (holding == inventory_.holdings.end()) return std::nullopt;
  const auto kept_by_driver = [](const Holding& other) {
    return other.standing == Standing::kept_by_driver;
  };
  if (holding->slab.owner && inventory_.bytes_where(kept_by_driver) > 0) return std::nullopt;

  if (holding->slab.may_be_inherited()) {
    const Range range = holding->slab.range;
    const os::FileId file = holding->slab.file;
    auto child = holding->child;
    lock.unlock();
    child = children.find(range, file, child);
    lock.lock();
    holding = find(serial);
    if (holding == inventory_.holdings.end()) return std::nullopt;
    holding->child = child;
    if (child && !even_if_inherited) return std::nullopt;
  }
  if (holding->standing != Standing::set_aside &&
      (holding->standing != Standing::in_heap ||
       !holding->heap->remove_slab(holding->slab.range))) {
    return std::nullopt;
  }
  holding->standing = Standing::leaving;
  return holding;
}

/// No other thread touches a holding that is leaving.
std::size_t Releaser::release(Place holding, Standing on_error) {
  // Off the ledger first, so that a reader never finds the kernel holding less than the books say.
  books_.publish_slabs();
  const os::Clock::time_point start = os::Clock::now();
  backing::Verdict verdict = backing::Verdict::released;
  try {
    verdict = backing::release(holding->slab, procfs_);
  } catch (const driver::OwnerWasReset&) {
    backing::discard_remains(holding->slab);
  } catch (...) {
    const std::lock_guard lock(inventory_.mutex);
    holding->standing = on_error;
    throw;
  }
  const std::size_t bytes = holding->bytes();
  std::shared_ptr<const driver::Owner> owner;  // its end calls the driver, so not under the lock
  std::unique_lock lock(inventory_.mutex);
  owner = std::move(holding->slab.owner);
  Stats& counters = inventory_.counters;
  ++counters.unpins;
  counters.unpin_nanoseconds += os::nanoseconds_since(start);
  if (verdict == backing::Verdict::unchecked) ++counters.unchecked_unpins;

  holding->still_mapped = verdict == backing::Verdict::still_mapped;
  if (holding->still_mapped || verdict == backing::Verdict::still_pinned) {
    holding->standing = Standing::kept_by_driver;
    lock.unlock();
    if (!warned_.exchange(true)) {
      warn(concat("pool ", in_quotes(options_.name), ": the driver was told to release ",
                  format_bytes(bytes), ", but the kernel still holds it. Until that ",
                  "changes the pool reuses its slabs and unpins none"));
    }
    return 0;
  }
  if (holding->child) {
    holding->standing = Standing::kept_by_child;
    return 0;
  }
  inventory_.holdings.erase(holding);
  return bytes;
}

bool Releaser::unpin_borrowed(Address begin) {
  const auto one_at_a_time = wait_for_turn();
  std::unique_lock lock(inventory_.mutex);
  const auto holding =
      std::find_if(inventory_.holdings.begin(), inventory_.holdings.end(), [&](const Holding& h) {
        return h.slab.borrowed.bytes > 0 && h.slab.borrowed.begin == begin && !h.is_unreleased();
      });
  if (holding == inventory_.holdings.end()) return false;
  if (holding->standing == Standing::lost) {
    inventory_.holdings.erase(holding);
    return true;
  }
  holding->standing = Standing::leaving;
  heap::Heap& heap = *holding->heap;
  const auto bytes = static_cast<std::int64_t>(holding->slab.borrowed.bytes);
  lock.unlock();
  release(holding, Standing::borrowed);
  heap.count_outside_bytes(-bytes);
  books_.publish();
  return true;
}

void Releaser::recheck_unreleased() {
  struct Suspect {
    std::uint64_t serial;
    Range range;
    os::FileId file;
    std::optional<os::Pid> child;
    bool ours;
  };
  std::vector<Suspect> suspects;
  {
    const std::lock_guard lock(inventory_.mutex);
    for (const Holding& holding : inventory_.holdings) {
      if (holding.standing == Standing::kept_by_child || holding.still_mapped) {
        suspects.push_back({holding.serial, holding.slab.range, holding.slab.file, holding.child,
                            holding.still_mapped});
      }
    }
  }
  const auto own_mappings = suspects.empty() ? std::nullopt : procfs_.mappings(os::kSelf);
  if (!own_mappings) return;
  backing::ForkedChildren children(procfs_);
  for (const Suspect& suspect : suspects) {
    if (suspect.ours && os::maps_file(*own_mappings, suspect.range, suspect.file)) continue;
    const auto child =
        suspect.child ? children.find(suspect.range, suspect.file, suspect.child) : std::nullopt;
    const std::lock_guard lock(inventory_.mutex);
    const auto holding = find(suspect.serial);
    if (holding == inventory_.holdings.end()) continue;
    holding->standing = Standing::kept_by_child;
    holding->still_mapped = false;
    holding->child = child;
    if (!child) inventory_.holdings.erase(holding);
  }
}

}  // namespace pinledger::detail
