// The table's transitions. The end of an owner calls the driver, so each of them keeps the owner
// that it takes from a slab in a variable that outlives the lock.
#include "slabs/slab_table.hpp"

#include <algorithm>

#include "os/memory.hpp"

namespace pinledger::slabs {
namespace {

using enum SlabState;
using SharedOwner = std::shared_ptr<const driver::Owner>;

bool ends_with(const backing::Slab& slab, const Generation& generation) {
  return slab.is_borrowed() ? generation.ended.load() : generation.heap_is_lost();
}

/// The part that no other slab in its state can have.
Range extent_of(const backing::Slab& slab) {
  return slab.is_borrowed() ? slab.borrowed : slab.range;
}

void set_pages(backing::Slab& slab, Range pages) {
  if (slab.file != os::FileId{}) slab.file_offset += pages.begin - slab.range.begin;
  slab.range = pages;
}

void sort_oldest_first(std::vector<SlabInfo>& slabs) {
  std::ranges::sort(slabs, {}, [](const SlabInfo& slab) { return slab.id.serial; });
}

}  // namespace

SlabTable::NewSlab::NewSlab(const Generation& generation, Charge charge) {
  Entries made;
  Entry& entry = made[{}];
  entry.charge = std::move(charge);
  entry.generation = &generation;
  entry.owner = generation.owner.lock();
  if (generation.calls != nullptr && !entry.owner) throw driver::OwnerWasReset();
  entry_ = made.extract(made.begin());
}

void SlabTable::count(const Entry& entry, bool entering) noexcept {
  const auto change = [entering](auto& total, std::size_t amount) {
    total = entering ? total + amount : total - amount;
  };
  const auto change_sum = [&](SlabTotals::Sum& sum) {
    change(sum.slabs, 1);
    change(sum.bytes, entry.bytes());
  };
  ++totals_.version;
  change_sum(totals_.by_state.at(static_cast<std::size_t>(entry.state)));
  if (is_unreleased(entry.state)) change_sum(totals_.unreleased);
  if (!is_reserved(entry.state)) return;

  change_sum(totals_.reserved);
  const auto label = static_cast<std::size_t>(entry.slab.kind->traits.label);
  change(totals_.reserved_by_backing.at(label), entry.bytes());
  std::uint64_t& peak = totals_.counters.peak_reserved_bytes;
  peak = std::max<std::uint64_t>(peak, totals_.reserved.bytes);
  if (entry.state == borrowed) {
    change(totals_.borrowed_live_bytes, entry.slab.borrowed.bytes);
    const auto live = static_cast<std::int64_t>(entry.slab.borrowed.bytes);
    entry.generation->heap->count_outside_bytes(entering ? live : -live);
  }
}

SlabTable::Entry& SlabTable::insert(Entries::node_type node, SlabState state) noexcept {
  node.mapped().state = state;
  Entry& entry = in(state).insert(std::move(node)).position->second;
  count(entry, true);
  return entry;
}

SlabTable::Entries::node_type SlabTable::extract(const Entry& entry) noexcept {
  count(entry, false);
  return in(entry.state).extract(entry.id);
}

SlabTable::Entry* SlabTable::find(SlabId id, std::initializer_list<SlabState> states) noexcept {
  for (const SlabState state : states) {
    if (const auto found = in(state).find(id); found != in(state).end()) return &found->second;
  }
  return nullptr;
}

/// For a state whose slabs don't overlap each other.
bool SlabTable::overlaps(SlabState state, Range range) const noexcept {
  const auto after = in(state).lower_bound({range.end(), 0});
  return after != in(state).begin() && extent_of(std::prev(after)->second.slab).overlap(range) > 0;
}

Range SlabTable::unshared_pages(Range bytes) const noexcept {
  const std::size_t page = os::page_size();
  const Range pages = os::whole_pages(bytes);
  const Address begin = pages.begin + (overlaps(borrowed, {pages.begin, page}) ? page : 0);
  const Address end = pages.end() - (overlaps(borrowed, {pages.end() - page, page}) ? page : 0);
  return {begin, minus_or_zero(end, begin)};
}

void SlabTable::pass_shared_pages_on(Entry& leaving) noexcept {
  const std::size_t page = os::page_size();
  const auto pass_to = [&](Entry& neighbour) {
    const Range own = leaving.slab.range;
    const Range touched = os::whole_pages(neighbour.slab.borrowed);
    if (touched.overlap(own) == 0) return;
    const Address shared = std::max(touched.begin, own.begin);
    const Range theirs = neighbour.slab.range;
    count(neighbour, false);
    set_pages(neighbour.slab,
              {theirs.bytes > 0 ? std::min(theirs.begin, shared) : shared, theirs.bytes + page});
    count(neighbour, true);
    set_pages(leaving.slab, {own.begin + (shared == own.begin ? page : 0), own.bytes - page});
    leaving.charge.pass_on(neighbour.charge, page);
  };
  const auto after = in(borrowed).lower_bound(leaving.id);
  if (after != in(borrowed).begin()) pass_to(std::prev(after)->second);
  if (after != in(borrowed).end()) pass_to(after->second);
}

SlabTable::Added SlabTable::add(NewSlab made, const heap::Request* first) {
  Entry& fresh = made.entry_.mapped();
  const backing::Slab slab = fresh.slab;
  const Generation& generation = *fresh.generation;
  const SharedOwner owner = slab.kind->traits.needs_owner ? nullptr : std::move(fresh.owner);
  const std::lock_guard lock(mutex_);
  Stats& counters = totals_.counters;
  ++counters.pins;
  counters.total_pinned_bytes += slab.range.bytes;
  counters.pin_nanoseconds += made.pin_nanoseconds;
  counters.fallbacks += made.is_fallback ? 1 : 0;
  if (ends_with(slab, generation)) {
    slab.kind->discard_remains(slab);
    throw driver::OwnerWasReset();
  }
  made.entry_.key() = fresh.id = {extent_of(slab).begin, ++last_serial_};
  if (slab.is_borrowed()) set_pages(fresh.slab, unshared_pages(slab.borrowed));
  const Entry& entry = insert(std::move(made.entry_), slab.is_borrowed() ? borrowed : set_aside);
  if (slab.is_borrowed()) return {.in_use = true};
  if (overlaps(lost, slab.range)) return {};
  void* block = generation.heap->add_slab(slab.range, first);
  move(entry, in_heap);
  return {true, block};
}

std::optional<SlabInfo> SlabTable::begin_release(SlabId id) {
  const std::lock_guard lock(mutex_);
  Entry* entry = find(id, {in_heap, set_aside, borrowed});
  if (entry == nullptr) return std::nullopt;
  const bool could_be_kept = entry->state != borrowed && entry->owner;
  if (could_be_kept && !in(SlabState::kept_by_driver).empty()) return std::nullopt;
  if (entry->state == in_heap && !entry->generation->heap->remove_slab(entry->slab.range)) {
    return std::nullopt;
  }
  Entries::node_type node = extract(*entry);
  if (node.mapped().state == borrowed) pass_shared_pages_on(node.mapped());
  return static_cast<const SlabInfo&>(insert(std::move(node), releasing));
}

void SlabTable::cancel_release(SlabId id) noexcept {
  SharedOwner owner;
  const std::lock_guard lock(mutex_);
  Entry* entry = find(id, {releasing});
  if (entry == nullptr) return;
  Entries::node_type node = extract(*entry);
  backing::Slab& slab = node.mapped().slab;
  // A neighbour may have come meanwhile.
  if (slab.is_borrowed()) set_pages(slab, unshared_pages(slab.borrowed));
  Entry& back = insert(std::move(node), slab.is_borrowed() ? borrowed : set_aside);
  if (!ends_with(back.slab, *back.generation)) return;
  owner = std::move(back.owner);
  lose(back);
}

void SlabTable::end_release(SlabId id, Unpin unpin, std::optional<SlabState> state) noexcept {
  SharedOwner owner;
  const std::lock_guard lock(mutex_);
  Entry* entry = find(id, {releasing});
  if (entry == nullptr) return;
  owner = std::move(entry->owner);
  entry->still_mapped = unpin.verdict == backing::Verdict::still_mapped;
  Stats& counters = totals_.counters;
  ++counters.unpins;
  counters.unpin_nanoseconds += unpin.nanoseconds;
  counters.unchecked_unpins += unpin.verdict == backing::Verdict::unchecked ? 1 : 0;
  Entries::node_type node = extract(*entry);
  if (state) insert(std::move(node), *state);
}

void SlabTable::released(SlabId id, Unpin unpin) noexcept { end_release(id, unpin, std::nullopt); }

void SlabTable::kept_by_driver(SlabId id, Unpin unpin) noexcept {
  end_release(id, unpin, SlabState::kept_by_driver);
}

void SlabTable::kept_by_child(SlabId id, Unpin unpin) noexcept {
  end_release(id, unpin, SlabState::kept_by_child);
}

void SlabTable::let_go(SlabId id, std::optional<os::Pid> child) noexcept {
  const std::lock_guard lock(mutex_);
  Entry* entry = find(id, {SlabState::kept_by_driver, SlabState::kept_by_child});
  if (entry == nullptr) return;
  entry->still_mapped = false;
  entry->child = child;
  if (child && entry->state == SlabState::kept_by_child) return;
  Entries::node_type node = extract(*entry);
  if (child) insert(std::move(node), SlabState::kept_by_child);
}

void SlabTable::lose(Entry& entry) noexcept {
  entry.charge = {};
  if (entry.state == borrowed) return move(entry, lost_borrowed);
  if (entry.state == in_heap) {
    if (os::can_poison()) os::unpoison(entry.slab.range);
    return move(entry, lost);
  }
  entry.slab.kind->discard_remains(entry.slab);
  extract(entry);
}

std::size_t SlabTable::lose_to_reset(Generation& generation) noexcept {
  SharedOwner owner;
  const std::lock_guard lock(mutex_);
  generation.ended = true;
  ++totals_.counters.resets;
  if (!generation.heap_survives()) generation.heap->stop_poisoning();
  const std::size_t reserved_before = totals_.reserved.bytes;
  for (const SlabState state : {in_heap, borrowed, set_aside, SlabState::kept_by_driver}) {
    for (auto next = in(state).begin(); next != in(state).end();) {
      Entry& entry = next++->second;
      // A mapping that the driver has kept is looked at again later.
      if (!ends_with(entry.slab, generation) || entry.still_mapped) continue;
      if (entry.owner) owner = std::move(entry.owner);
      lose(entry);
    }
  }
  return reserved_before - totals_.reserved.bytes;
}

void SlabTable::sweep_lost() {
  const std::lock_guard lock(mutex_);
  const heap::Heap* drained = nullptr;
  for (auto next = in(lost).begin(); next != in(lost).end();) {
    const Entry& entry = next++->second;
    heap::Heap& heap = *entry.generation->heap;
    if (std::exchange(drained, &heap) != &heap) heap.drain_caches();
    if (!heap.remove_slab(entry.slab.range)) continue;
    if (entry.holds_addresses) os::unmap(entry.slab.range);
    entry.slab.kind->discard_remains(entry.slab);
    extract(entry);
  }
  for (auto next = in(set_aside).begin(); next != in(set_aside).end();) {
    const Entry& entry = next++->second;
    if (overlaps(lost, entry.slab.range)) continue;
    entry.generation->heap->add_slab(entry.slab.range);
    move(entry, in_heap);
  }
}

bool SlabTable::forget_lost_range(SlabId id) noexcept {
  const std::lock_guard lock(mutex_);
  const Entry* entry = find(id, {lost_borrowed});
  if (entry != nullptr) extract(*entry);
  return entry != nullptr;
}

void SlabTable::note_reserved_ahead(SlabId id) noexcept {
  const std::lock_guard lock(mutex_);
  if (Entry* entry = find(id, {in_heap, set_aside})) entry->reserved_ahead = true;
}

void SlabTable::note_child(SlabId id, std::optional<os::Pid> child, os::ForkWatch search) noexcept {
  const std::lock_guard lock(mutex_);
  if (Entry* entry = find(id, {in_heap, set_aside})) {
    entry->child = child;
    entry->last_search = search;
  }
}

void SlabTable::occupy_lost_addresses() noexcept {
  const std::lock_guard lock(mutex_);
  for (auto& [id, entry] : in(lost)) {
    if (entry.slab.kind->traits.unmapped_by_reset && !entry.holds_addresses) {
      entry.holds_addresses = os::occupy(entry.slab.range);
    }
  }
}

void SlabTable::reset_peak() noexcept {
  const std::lock_guard lock(mutex_);
  totals_.counters.peak_reserved_bytes = totals_.reserved.bytes;
}

SlabTotals SlabTable::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

SlabTable::Listing SlabTable::list(std::initializer_list<SlabState> states) const {
  Listing listing;
  {
    const std::lock_guard lock(mutex_);
    listing.totals = totals_;
    for (const SlabState state : states) {
      for (const auto& [id, entry] : in(state)) listing.slabs.push_back(entry);
    }
  }
  sort_oldest_first(listing.slabs);
  return listing;
}

std::vector<SlabInfo> SlabTable::empty_slabs() const {
  std::vector<SlabInfo> slabs;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : in(set_aside)) slabs.push_back(entry);
  if (!in(in_heap).empty()) {
    // A reset takes all of a heap's slabs or none, so these are all in one heap.
    heap::Heap& heap = *in(in_heap).begin()->second.generation->heap;
    for (const Range& range : heap.ranges().empty_slabs()) {
      const auto found = in(in_heap).lower_bound({range.begin, 0});
      if (found != in(in_heap).end() && found->first.begin == range.begin) {
        slabs.push_back(found->second);
      }
    }
  }
  sort_oldest_first(slabs);
  return slabs;
}

bool SlabTable::overlaps_reserved(Range range) const {
  const std::lock_guard lock(mutex_);
  return overlaps(in_heap, range) || overlaps(borrowed, range) || overlaps(set_aside, range);
}

Range SlabTable::pages_to_borrow(Range bytes) const {
  const std::lock_guard lock(mutex_);
  return unshared_pages(bytes);
}

std::vector<SlabTable::BorrowedRange> SlabTable::borrowed_at(Address begin) const {
  std::vector<BorrowedRange> found;
  const std::lock_guard lock(mutex_);
  for (const SlabState state : {borrowed, lost_borrowed}) {
    const auto end = in(state).lower_bound({begin + 1, 0});
    for (auto at = in(state).lower_bound({begin, 0}); at != end; ++at) {
      found.push_back({at->first, at->second.generation->number});
    }
  }
  return found;
}

}  // namespace pinledger::slabs
