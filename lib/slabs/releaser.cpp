#include "slabs/releaser.hpp"

#include <set>

#include "base/log.hpp"
#include "base/text.hpp"
#include "slabs/recheck.hpp"

namespace pinledger::slabs {
namespace {

bool any_slab(const SlabInfo& /*slab*/) { return true; }

bool is_spare(const SlabInfo& slab) {
  return slab.state == SlabState::in_heap && !slab.reserved_ahead;
}

auto keeping(std::size_t bytes) {
  return [bytes](std::size_t /*empty_bytes*/) { return bytes; };
}

}  // namespace

std::size_t Releaser::trim(std::size_t keep_bytes) {
  return release_past_floor({any_slab, keeping(keep_bytes)});
}

std::size_t Releaser::trim_unreserved() { return release_chosen({is_spare, keeping(0), floor_}); }

/// What is released on demand is no longer reserved.
std::size_t Releaser::release_past_floor(const Choice& choice) {
  const std::size_t released = release_chosen(choice);
  floor_ = std::min(floor_.load(), table_.totals().of(SlabState::in_heap).bytes);
  return released;
}

std::size_t Releaser::release_all() {
  return release_chosen({.eligible = any_slab, .keep = keeping(0), .even_if_inherited = true});
}

std::optional<driver::IdleWait> Releaser::unless_waiting_is_allowed(driver::IdleWait wait) const {
  return settings_.on_busy_gpu == OnBusyGpu::grow ? std::optional(wait) : std::nullopt;
}

std::size_t Releaser::release_for_growth(std::span<const Range> slabs, std::size_t incoming_bytes) {
  std::set<Address> listed;
  for (const Range slab : slabs) listed.insert(slab.begin);
  const auto is_listed = [&](const SlabInfo& slab) {
    return is_spare(slab) && listed.contains(slab.id.begin);
  };
  return release_chosen({is_listed, keeping(0), minus_or_zero(floor_, incoming_bytes),
                         unless_waiting_is_allowed({})});
}

std::size_t Releaser::release_for(const Shortage& shortage) {
  recheck_inherited(table_, system_);
  // A slab that was set aside would only be pinned again, at the same address. One that a child
  // maps would stay in memory.
  const auto useless = [&](const SlabInfo& slab) {
    return slab.state == SlabState::in_heap && !slab.child &&
           slab.bytes() < shortage.smallest_useful_slab;
  };
  const auto all_but_the_lack = [&](std::size_t empty_bytes) {
    const std::size_t lacking = shortage.lacking.value_or(empty_bytes);
    return lacking <= empty_bytes ? empty_bytes - lacking : kUnlimited;
  };
  return release_past_floor(
      {useless, all_but_the_lack, 0,
       unless_waiting_is_allowed(driver::IdleWait::last_resort(settings_.wait_timeout))});
}

std::size_t Releaser::release_idle(heap::Heap& heap) {
  const os::Clock::time_point now = system_.now();
  std::map<Address, os::Clock::time_point> since;
  for (const heap::EmptySlab& slab : heap.ranges().survey_empty_slabs()) {
    const auto known = slab.idle ? empty_since_.find(slab.range.begin) : empty_since_.end();
    since[slab.range.begin] = known != empty_since_.end() ? known->second : now;
  }
  empty_since_ = std::move(since);
  const auto overdue = [&](const SlabInfo& slab) {
    const auto known = empty_since_.find(slab.id.begin);
    return is_spare(slab) && known != empty_since_.end() &&
           now - known->second >= settings_.release_after.value_or(kNever);
  };
  return release_chosen(
      {overdue, keeping(0), floor_, unless_waiting_is_allowed({.even_with_peers = true})});
}

void Releaser::keep(const Reservation& reservation) {
  for (const SlabId id : reservation.slabs_to_keep(table_.empty_slabs())) {
    table_.note_reserved_ahead(id);
  }
  std::size_t floor = floor_;
  while (floor < reservation.bytes() && !floor_.compare_exchange_weak(floor, reservation.bytes())) {
  }
}

std::vector<SlabInfo> Releaser::choose(const Choice& choice) const {
  std::vector<SlabInfo> empty = table_.empty_slabs();
  std::erase_if(empty, std::not_fn(choice.eligible));
  std::size_t empty_bytes = 0;
  for (const SlabInfo& slab : empty) empty_bytes += slab.bytes();

  // Keep the largest that fit, since they can serve the most.
  std::ranges::stable_sort(empty, std::greater(), &SlabInfo::bytes);
  std::size_t keep = choice.keep(empty_bytes);
  std::size_t above_floor =
      choice.floor > 0 ? minus_or_zero(table_.totals().of(SlabState::in_heap).bytes, choice.floor)
                       : kUnlimited;
  std::vector<SlabInfo> chosen;
  for (const SlabInfo& slab : empty) {
    if (slab.bytes() <= keep) {
      keep -= slab.bytes();
    } else if (slab.bytes() <= above_floor) {
      above_floor -= slab.bytes();
      chosen.push_back(slab);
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
  backing::ForkedChildren children{os::Procfs(system_.procfs)};
  std::size_t released = 0;
  for (const SlabInfo& slab : choose(choice)) {
    if (search_for_child(table_, slab, children) && !choice.even_if_inherited) continue;
    // Before each slab, since other threads run between two releases.
    if (choice.idle_wait && slab.slab.kind->traits.release_waits &&
        !driver::gpus_become_idle(*choice.idle_wait)) {
      break;
    }
    if (const auto leaving = table_.begin_release(slab.id)) released += release(*leaving);
  }
  on_change_();
  return released;
}

std::size_t Releaser::release(const SlabInfo& slab) {
  // Off the ledger first, so that a reader never finds the kernel holding less than the books say.
  on_change_();
  const backing::Kind& kind = *slab.slab.kind;
  const os::Clock::time_point start = os::Clock::now();
  SlabTable::Unpin unpin;
  try {
    unpin.verdict = kind.release(slab.slab, system_);
  } catch (const driver::OwnerWasReset&) {
    kind.discard_remains(slab.slab);
  } catch (...) {
    table_.cancel_release(slab.id);
    throw;
  }
  unpin.nanoseconds = os::nanoseconds_since(start);

  if (unpin.verdict == backing::Verdict::still_mapped ||
      unpin.verdict == backing::Verdict::still_pinned) {
    table_.kept_by_driver(slab.id, unpin);
    if (!warned_.exchange(true)) {
      warn(concat("pool ", in_quotes(settings_.name), ": the driver was told to release ",
                  format_bytes(slab.bytes()), ", but the kernel still holds it. Until that ",
                  "changes the pool reuses its slabs and unpins none"));
    }
    return 0;
  }
  if (slab.child) {
    table_.kept_by_child(slab.id, unpin);
    return 0;
  }
  table_.released(slab.id, unpin);
  return slab.bytes();
}

bool Releaser::unpin_borrowed(SlabId id) {
  const auto one_at_a_time = wait_for_turn();
  const auto leaving = table_.begin_release(id);
  if (!leaving) return false;
  release(*leaving);
  on_change_();
  return true;
}

}  // namespace pinledger::slabs
