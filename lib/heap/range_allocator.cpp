#include "heap/range_allocator.hpp"

#include <limits>
#include <mutex>

namespace pinledger::heap {
namespace {

constexpr std::size_t kAllLooks = std::numeric_limits<std::size_t>::max();

// A thread moves out if it has to wait more than about once in 256 calls.
constexpr std::uint16_t kContentionOfAWait = 256;
constexpr std::uint16_t kMostContention = 4 * kContentionOfAWait;

// An arena stays busy for as long as it cuts a block this often.
constexpr std::chrono::microseconds kBusyPace{100};

// The bits of Extent::seen_empty.
constexpr std::uint8_t kSeenBySurvey = 1;
constexpr std::uint8_t kSeenByCensus = 2;

EmptySlab note_as_seen(Extent& slab, std::uint8_t by) {
  const bool idle = (slab.seen_empty & by) != 0;
  slab.seen_empty |= by;
  return {slab.range(), idle};
}

/// Under the locks of both.
void move_slab(Extent& empty_slab, Arena& from, Arena& to) {
  from.give_up(empty_slab);
  to.adopt(empty_slab);
}

std::size_t pieces_in(const Extent& hole, Cut piece) {
  return minus_or_zero(hole.range().end(), round_up(hole.begin, piece.alignment)) / piece.bytes;
}

bool any_slab(const Extent& /*slab*/) { return true; }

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

template <class Find>
Extent* RangeAllocator::smallest_in_any_arena(Find find) const {
  Extent* best = nullptr;
  for (const auto& arena : arenas()) best = smaller(best, find(*arena));
  return best;
}

Extent* RangeAllocator::add_slab(Range slab, const ArenaChoice& choice, std::optional<Cut> first) {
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
  whole.band = kUnused;
  whole.seen_empty = 0;
  slab_bytes_ += slab.bytes;
  bands_suspended_ = false;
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
    arena->for_each_empty_slab([&](const Extent& slab) { found.push_back(slab.range()); });
  }
  return found;
}

bool RangeAllocator::remove_slab(Address begin) noexcept {
  const AllLocked locked(*this);
  Extent* whole = find_empty_slab(begin);
  if (whole == nullptr) return false;
  arenas_[whole->arena]->give_up(*whole);
  slab_bytes_ -= whole->bytes();
  if (whole->band == kReserved) reserved_bytes_ -= whole->bytes();
  arenas_[0]->store().give(*whole);
  slabs_.erase(begin);
  return true;
}

void RangeAllocator::reserve(Cut piece, std::size_t pieces) {
  const AllLocked locked(*this);
  std::vector<SlabEntry> slabs;
  slabs.reserve(slabs_.size());
  for (const auto& [begin, slab] : slabs_) slabs.push_back(slab);
  // Those of an earlier reservation come first, so that a repeated one opens no more.
  std::ranges::stable_sort(slabs, {}, [](const SlabEntry& slab) {
    return std::pair(slab.first->band != kReserved, slab.bytes);
  });
  for (const SlabEntry& slab : slabs) {
    const std::size_t before = pieces;
    for (const Extent* extent = slab.first; extent != nullptr; extent = extent->after) {
      if (extent->is_hole()) pieces = minus_or_zero(pieces, pieces_in(*extent, piece));
    }
    if (pieces == before || slab.first->band == kReserved) continue;
    arenas_[slab.first->arena]->change_band(*slab.first, kReserved);
    reserved_bytes_ += slab.bytes;
  }
}

void RangeAllocator::restore_bands() noexcept {
  for (Relaxed<std::size_t>& slab_bytes : widened_) slab_bytes = 0;
  bands_suspended_ = false;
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

void RangeAllocator::make_busy(ArenaChoice& choice) noexcept {
  const std::size_t largest = std::exchange(choice.largest_loan, 0);
  const std::size_t wanted =
      std::clamp(std::bit_ceil(kSlabOverFirstBlock * largest), kSmallestSlab, kFullSlab);
  const AllLocked locked(*this);
  Arena& home = *arenas_[choice.home];
  home.busy = true;
  if (home.use_of(kMixed).used_bytes + home.free_bytes() + wanted > Arena::kMostMixedBytes) return;
  Extent* slab = smallest_in_any_arena([&](const Arena& arena) {
    return arena.busy ? nullptr : arena.find_empty_slab({wanted}, kAllLooks, any_slab);
  });
  if (slab != nullptr && slab->bytes() <= kFullSlab) {
    move_slab(*slab, *arenas_[slab->arena], home);
  } else if (reserved_bytes_ == 0 && !bands_suspended_ &&
             free_bytes() < arenas().size() * Arena::kMostMixedBytes) {
    // Not for a program that has pinned ahead: it expects no further pins.
    choice.wanted_slab = wanted;
  }
}

void RangeAllocator::review_busy_arenas() noexcept {
  if (arenas().size() == 1) return;
  const AllLocked locked(*this);
  const auto now = std::chrono::steady_clock::now();
  const auto least =
      static_cast<std::uint64_t>((now - std::exchange(last_review_, now)) / kBusyPace);
  for (const auto& arena : arenas()) {
    // One that has just become busy may have spent the period waiting for its slab.
    const bool slow = std::exchange(arena->carves, 0) <= least;
    if (std::exchange(arena->was_slow, slow && arena->busy) && slow) arena->busy = false;
  }
}

Extent* RangeAllocator::allocate_elsewhere(Cut cut, ArenaChoice& choice, Reach reach) {
  if (choice.home != 0 && cut.band != kSpanBand && cut.bytes <= kFullSlab) {
    choice.largest_loan = std::max(choice.largest_loan, cut.bytes);
    if (choice.loans.count()) make_busy(choice);
  }
  Extent* extent = borrow_hole(cut, choice);
  return extent != nullptr ? extent : search_everywhere(cut, choice, reach);
}

Extent* RangeAllocator::borrow_hole(Cut cut, ArenaChoice& choice) {
  const std::size_t count = arenas().size();
  for (std::size_t step = 0; step < count; ++step) {
    const std::size_t number = (choice.lender + step) % count;
    Arena& other = *arenas_[number];
    if (number == choice.home || !other.may_have_hole(cut)) continue;
    const std::lock_guard lock(other.lock);
    if (Extent* hole = other.find_hole(cut, kQuickLooks)) {
      choice.lender = static_cast<std::uint8_t>(number);
      return &other.carve(*hole, cut);
    }
  }
  return nullptr;
}

/// Slow, but the alternative is to pin.
Extent* RangeAllocator::search_everywhere(Cut cut, const ArenaChoice& choice, Reach reach) {
  const AllLocked locked(*this);
  const std::size_t used_bytes = slab_bytes_ - free_bytes();
  Extent* hole =
      smallest_in_any_arena([&](const Arena& arena) { return arena.find_hole(cut, kAllLooks); });
  if (hole == nullptr) {
    hole = smallest_in_any_arena([&](const Arena& arena) {
      return arena.find_empty_slab(
          cut, kAllLooks, [&](const Extent& slab) { return suits(slab.bytes(), cut, used_bytes); });
    });
  }
  if (hole == nullptr) hole = find_in_sparse_band(cut, used_bytes);
  if (hole == nullptr && (reach == Reach::anywhere || bands_suspended_))
    hole = find_in_any_band(cut);
  if (hole == nullptr) return nullptr;
  if (hole->is_whole_slab()) move_slab(*hole, *arenas_[hole->arena], *arenas_[choice.home]);
  return &arenas_[hole->arena]->carve(*hole, cut);
}

BandUse RangeAllocator::use_of(Band band) const noexcept {
  BandUse sum;
  for (const auto& arena : arenas()) {
    sum.slab_bytes += arena->use_of(band).slab_bytes;
    sum.used_bytes += arena->use_of(band).used_bytes;
  }
  return sum;
}

/// When most of a band's blocks have gone and a few stay, its slabs can't be released, and its
/// holes would be lost if no other band could have them.
Extent* RangeAllocator::find_in_sparse_band(Cut cut, std::size_t used_bytes) {
  constexpr std::size_t kRoomLeftToIt = 4 * kSmallestSlab;
  for (Band band = 0; band < kBandCount; ++band) {
    const BandUse use = use_of(band);
    if (use.slab_bytes < 2 * use.used_bytes + cut.bytes + kRoomLeftToIt) continue;
    Extent* hole = smallest_in_any_arena(
        [&](const Arena& arena) { return arena.holes(band).find(cut, kQuickLooks); });
    if (hole == nullptr) continue;
    const SlabEntry& slab = *slab_around(hole->begin);
    const bool band_would_fill_it = slab.bytes <= use_of(cut.band).slab_bytes;
    if (band > cut.band && !band_would_fill_it && !suits(slab.bytes, cut, used_bytes)) continue;
    // The block takes the whole slab for its band, so that the next ones stay out of the others.
    arenas_[hole->arena]->change_band(*slab.first, cut.band);
    return hole;
  }
  return nullptr;
}

Extent* RangeAllocator::find_in_any_band(Cut cut) const {
  for (Band band = 0; band < kBandCount; ++band) {
    Extent* hole = smallest_in_any_arena(
        [&](const Arena& arena) { return arena.holes(band).find(cut, kAllLooks); });
    if (hole != nullptr) return hole;
  }
  return smallest_in_any_arena(
      [&](const Arena& arena) { return arena.find_empty_slab(cut, kAllLooks, any_slab); });
}

std::vector<EmptySlab> RangeAllocator::survey_empty_slabs() {
  std::vector<EmptySlab> found;
  const AllLocked locked(*this);
  for (const auto& arena : arenas()) {
    arena->for_each_empty_slab(
        [&](Extent& slab) { found.push_back(note_as_seen(slab, kSeenBySurvey)); });
  }
  return found;
}

Census RangeAllocator::take_census() {
  Census census;
  const AllLocked locked(*this);
  census.slab_bytes = slab_bytes_;
  census.used_bytes = slab_bytes_ - free_bytes();
  for (Band band = 0; band < kBandCount; ++band) census.bands[band] = use_of(band);
  for (const auto& arena : arenas()) {
    arena->for_each_empty_slab(
        [&](Extent& slab) { census.empty_slabs.push_back(note_as_seen(slab, kSeenByCensus)); });
  }
  return census;
}

std::size_t RangeAllocator::free_bytes() const noexcept {
  std::size_t bytes = 0;
  for (const auto& arena : arenas()) bytes += arena->free_bytes();
  return bytes;
}

std::size_t RangeAllocator::used_bytes(Band band) const noexcept {
  const AllLocked locked(*this);
  return use_of(band).used_bytes;
}

template <class Visit>
void RangeAllocator::for_each_hole(Visit visit) const {
  const AllLocked locked(*this);
  for (const auto& arena : arenas()) {
    for (Band band = 0; band <= kMixed; ++band) arena->holes(band).for_each(visit);
    arena->for_each_empty_slab(visit);
  }
}

std::size_t RangeAllocator::largest_hole() const {
  std::size_t largest = 0;
  for_each_hole([&](const Extent& hole) { largest = std::max(largest, hole.bytes()); });
  return largest;
}

std::size_t RangeAllocator::count_pieces(Cut cut) const {
  std::size_t pieces = 0;
  for_each_hole([&](const Extent& hole) { pieces += pieces_in(hole, cut); });
  return pieces;
}

const RangeAllocator::SlabEntry* RangeAllocator::slab_around(Address address) const noexcept {
  auto slab = slabs_.upper_bound(address);
  if (slab == slabs_.begin()) return nullptr;
  --slab;
  return address - slab->first < slab->second.bytes ? &slab->second : nullptr;
}

std::optional<RangeAllocator::Place> RangeAllocator::locate(Address address) const {
  const AllLocked locked(*this);
  const SlabEntry* slab = slab_around(address);
  if (slab == nullptr) return std::nullopt;
  const Extent* extent = slab->first;
  while (!extent->range().contains(address)) extent = extent->after;
  return Place{extent->begin, extent->is_hole()};
}

}  // namespace pinledger::heap
