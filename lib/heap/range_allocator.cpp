#include "heap/range_allocator.hpp"

#include <limits>
#include <mutex>

namespace pinledger::heap {
namespace {

constexpr std::size_t kAllLooks = std::numeric_limits<std::size_t>::max();

// A thread moves out if it has to wait more than about once in 256 calls.
constexpr std::uint16_t kContentionOfAWait = 256;
constexpr std::uint16_t kMostContention = 4 * kContentionOfAWait;

Extent* smaller(Extent* one, Extent* other) {
  return one == nullptr || (other != nullptr && other->units < one->units) ? other : one;
}

/// Under the locks of both.
Extent& move_and_carve(Arena& from, Arena& to, Extent& empty_slab, Cut cut) {
  from.give_up(empty_slab);
  to.adopt(empty_slab);
  return to.carve(empty_slab, cut);
}

}  // namespace

class RangeAllocator::AllLocked {
 public:
  explicit AllLocked(const RangeAllocator& ranges) noexcept {
    ranges.arenas_[0]->lock.lock();
    arenas_ = ranges.arenas();
    for (const auto& arena : arenas_.subspan(1)) arena->lock.lock();
  }
  ~AllLocked() {
    for (const auto& arena : arenas_) arena->lock.unlock();
  }
  AllLocked(const AllLocked&) = delete;
  AllLocked& operator=(const AllLocked&) = delete;

 private:
  std::span<const std::unique_ptr<Arena>> arenas_;
};

Extent* RangeAllocator::add_slab(Range slab, ArenaChoice choice, std::optional<Cut> first) {
  const AllLocked locked(*this);
  Arena& home = *arenas_[choice.home];
  // A slab may end in any arena, so its first extent comes from one store and returns to it.
  ExtentStore& store = arenas_[0]->store();
  store.prepare();
  Extent& whole = store.take();
  try {
    home.store().prepare();
    slabs_.emplace(slab.begin, SlabEntry{slab.bytes, &whole});
  } catch (...) {
    store.give(whole);
    throw;
  }
  whole.begin = slab.begin;
  whole.units = units_of(slab.bytes);
  whole.before = whole.after = nullptr;
  whole.seen_empty = false;
  home.adopt(whole);
  return first && whole.fits(*first) ? &home.carve(whole, *first) : nullptr;
}

Extent* RangeAllocator::find_empty_slab(Address begin) const noexcept {
  const auto slab = slabs_.find(begin);
  if (slab == slabs_.end()) return nullptr;
  Extent* first = slab->second.first;
  return first->is_hole() && first->is_whole_slab() ? first : nullptr;
}

std::vector<Range> RangeAllocator::empty_slabs() const {
  std::vector<Range> found;
  const AllLocked locked(*this);
  for (const auto& arena : arenas()) {
    arena->empty_slabs().for_each([&](const Extent& slab) { found.push_back(slab.range()); });
  }
  return found;
}

bool RangeAllocator::remove_slab(Address begin) noexcept {
  const AllLocked locked(*this);
  Extent* whole = find_empty_slab(begin);
  if (whole == nullptr) return false;
  arenas_[whole->arena]->give_up(*whole);
  arenas_[0]->store().give(*whole);
  slabs_.erase(begin);
  return true;
}

Arena& RangeAllocator::enter_crowded(ArenaChoice& choice) noexcept {
  if (choice.home == 0) {
    choice.contention += kContentionOfAWait;
    if (choice.contention > kMostContention) move_out(choice);
  }
  Arena& home = *arenas_[choice.home];
  home.lock.lock();
  return home;
}

void RangeAllocator::move_out(ArenaChoice& choice) noexcept {
  const std::lock_guard lock(arenas_[0]->lock);
  std::size_t count = arenas().size();
  if (count < kMostArenas) {
    arenas_[count].reset(new (std::nothrow) Arena(static_cast<std::uint8_t>(count)));
    if (arenas_[count]) arena_count_.store(++count, std::memory_order_release);
  }
  choice = {.home = static_cast<std::uint8_t>(++moves_ % count)};
}

Extent* RangeAllocator::allocate_elsewhere(Cut cut, ArenaChoice& choice) {
  Extent* extent = nullptr;
  if (choice.contention > kMostContention) {
    choice.contention = 0;
    extent = take_over_empty_slab(cut, choice);
  }
  if (extent == nullptr) extent = borrow_hole(cut, choice);
  return extent != nullptr ? extent : search_everywhere(cut, choice);
}

Extent* RangeAllocator::take_over_empty_slab(Cut cut, ArenaChoice choice) {
  const std::size_t count = arenas().size();
  for (std::size_t step = 1; step < count; ++step) {
    const std::size_t number = (choice.home + step) % count;
    Arena& other = *arenas_[number];
    if (!other.empty_slabs().may_have(cut)) continue;
    const std::lock_guard lower(arenas_[std::min<std::size_t>(number, choice.home)]->lock);
    const std::lock_guard higher(arenas_[std::max<std::size_t>(number, choice.home)]->lock);
    if (Extent* slab = find_slab_to_start(other, cut)) {
      return &move_and_carve(other, *arenas_[choice.home], *slab, cut);
    }
  }
  return nullptr;
}

Extent* RangeAllocator::borrow_hole(Cut cut, ArenaChoice& choice) {
  const std::size_t count = arenas().size();
  for (std::size_t step = 0; step < count; ++step) {
    const std::size_t number = (choice.lender + step) % count;
    Arena& other = *arenas_[number];
    if (number == choice.home || !other.holes().may_have(cut)) continue;
    std::unique_lock lock(other.lock, std::try_to_lock);
    if (!lock) {
      choice.contention += kContentionOfAWait;
      lock.lock();
    }
    if (Extent* hole = other.holes().find(cut, kQuickLooks)) {
      choice.lender = static_cast<std::uint8_t>(number);
      return &other.carve(*hole, cut);
    }
  }
  return nullptr;
}

/// Slow, but the alternative is to pin.
Extent* RangeAllocator::search_everywhere(Cut cut, ArenaChoice choice) {
  const AllLocked locked(*this);
  Extent* best = nullptr;
  for (const auto& arena : arenas()) best = smaller(best, arena->holes().find(cut, kAllLooks));
  if (best != nullptr) return &arenas_[best->arena]->carve(*best, cut);
  for (const auto& arena : arenas())
    best = smaller(best, arena->empty_slabs().find(cut, kAllLooks));
  if (best == nullptr) return nullptr;
  return &move_and_carve(*arenas_[best->arena], *arenas_[choice.home], *best, cut);
}

std::vector<EmptySlab> RangeAllocator::survey_empty_slabs() {
  std::vector<EmptySlab> found;
  const AllLocked locked(*this);
  for (const auto& arena : arenas()) {
    arena->empty_slabs().for_each([&](Extent& slab) {
      found.push_back({slab.range(), std::exchange(slab.seen_empty, true)});
    });
  }
  return found;
}

std::size_t RangeAllocator::free_bytes() const noexcept {
  std::size_t bytes = 0;
  for (const auto& arena : arenas()) bytes += arena->free_bytes();
  return bytes;
}

template <class Visit>
void RangeAllocator::for_each_hole(Visit visit) const {
  const AllLocked locked(*this);
  for (const auto& arena : arenas()) {
    arena->holes().for_each(visit);
    arena->empty_slabs().for_each(visit);
  }
}

std::size_t RangeAllocator::largest_hole() const {
  std::size_t largest = 0;
  for_each_hole([&](const Extent& hole) { largest = std::max(largest, hole.bytes()); });
  return largest;
}

std::size_t RangeAllocator::count_pieces(Cut cut) const {
  std::size_t pieces = 0;
  for_each_hole([&](const Extent& hole) {
    const Address first = round_up(hole.begin, cut.alignment);
    pieces += minus_or_zero(hole.range().end(), first) / cut.bytes;
  });
  return pieces;
}

std::optional<RangeAllocator::Place> RangeAllocator::locate(Address address) const {
  const AllLocked locked(*this);
  auto slab = slabs_.upper_bound(address);
  if (slab == slabs_.begin()) return std::nullopt;
  --slab;
  if (address - slab->first >= slab->second.bytes) return std::nullopt;
  const Extent* extent = slab->second.first;
  while (!extent->range().contains(address)) extent = extent->after;
  return Place{extent->begin, extent->is_hole()};
}

}  // namespace pinledger::heap
