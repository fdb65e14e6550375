#include "slabs/grower.hpp"

#include <set>

#include <pinledger/pool.hpp>

#include "base/cleanup.hpp"
#include "base/text.hpp"
#include "driver/pin_scope.hpp"
#include "os/memory.hpp"
#include "slabs/range_need.hpp"

namespace pinledger::slabs {

using driver::Blocking;

GrowthPlan Grower::plan_for(heap::Cut cut, heap::Heap& heap) {
  heap::Census census = heap.ranges().take_census();
  std::set<Address> reserved;
  for (const SlabInfo& slab : table_.empty_slabs()) {
    if (slab.reserved_ahead) reserved.insert(slab.id.begin);
  }
  std::erase_if(census.empty_slabs,
                [&](const heap::EmptySlab& slab) { return reserved.contains(slab.range.begin); });
  const std::lock_guard lock(mutex_);
  return sizer_.plan(cut, std::move(census), options_.max_spare);
}

std::size_t Grower::least_slab_for(heap::Cut cut, const backing::Kind& kind) const {
  return kind.traits.size_for(cut.bytes + (slabs_misaligned_ ? cut.alignment : 0));
}

/// False at once if `count` is zero. Otherwise true, when one of the pins has ended.
bool Grower::wait_for_pins_in_flight(std::unique_lock<std::mutex>& lock, const unsigned& count) {
  if (count == 0) return false;
  const std::uint64_t seen = pins_ended_;
  pin_ended_.wait(lock, [&] { return pins_ended_ != seen; });
  return true;
}

Outcome Grower::grow(const Generation& generation, const backing::Kind& kind,
                     const heap::Request& request, Blocking blocking) {
  generation.refuse_in_host_callback();
  const std::size_t unit = kind.traits.size_unit();
  const heap::Cut cut = request.cut();
  const std::size_t least = least_slab_for(cut, kind);
  const GrowthPlan plan = plan_for(cut, *generation.heap);
  if (plan.widen_band_to > 0) {
    generation.heap->ranges().widen_band(cut.band, plan.widen_band_to);
    if (void* block = generation.heap->allocate(request)) return {true, block};
  }
  const bool waits = blocking == Blocking::allowed;

  std::unique_lock lock(mutex_);
  const std::size_t wanted = std::max(least, kind.traits.size_for(plan.slab_bytes));
  // When many threads run out together, one slab may do for all.
  const bool shared = wanted >= 2 * cut.bytes;
  if (shared && waits && wait_for_pins_in_flight(lock, shared_in_flight_)) return {};
  shared_in_flight_ += shared ? 1 : 0;
  lock.unlock();

  Outcome outcome;
  {
    const Cleanup leave([&] {
      const std::lock_guard again(mutex_);
      shared_in_flight_ -= shared ? 1 : 0;
      ++pins_ended_;
      pin_ended_.notify_all();
    });
    // A pin may have ended since our caller looked.
    if (void* block = generation.heap->allocate(request)) return {true, block};
    outcome = fill({generation, kind, {least, wanted, unit}, &request, blocking, plan.release});
    if (outcome.shortage && outcome.shortage->status == PINLEDGER_PIN_REFUSED && wanted > least) {
      outcome = fill({generation, kind, {least, least, unit}, &request, blocking});
    }
    if (!outcome.shortage) {
      const std::lock_guard again(mutex_);
      sizer_.note_growth(plan, outcome.released_bytes);
    }
  }
  // The budget may have gone into a slab that is still being pinned, and has room for us.
  if (outcome.shortage && outcome.shortage->lacking && waits) {
    lock.lock();
    if (wait_for_pins_in_flight(lock, pinning_)) return {};
  }
  return outcome;
}

void Grower::grow_for_thread(const Generation& generation, std::size_t bytes) try {
  generation.refuse_in_host_callback();
  const backing::Traits& traits = generation.kind->traits;
  const std::size_t size = traits.size_for(bytes);
  const GrowthPlan plan = plan_for({bytes}, *generation.heap);
  fill({.generation = generation,
        .kind = *generation.kind,
        .need = {size, size, traits.size_unit()},
        .release = plan.release});
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the thread can go on sharing
} catch (const driver::OwnerWasReset&) {  // NOLINT(bugprone-empty-catch): its request will notice
}

void Grower::start_afresh(const Generation& generation) {
  generation.heap->ranges().restore_bands();
  const std::lock_guard lock(mutex_);
  sizer_ = {};
}

Outcome Grower::reserve(const Generation& generation, const backing::Kind& kind,
                        const Reservation& reservation) {
  const std::size_t ready = generation.heap->ranges().count_pieces(reservation.piece);
  if (ready >= reservation.pieces) {
    generation.heap->ranges().reserve(reservation.piece, reservation.pieces);
    releaser_.keep(reservation);
    return {.done = true};
  }
  generation.refuse_in_host_callback();
  const std::size_t size = least_slab_for(reservation.next_slab(ready), kind);
  Outcome outcome = fill({.generation = generation,
                          .kind = kind,
                          .need = {size, size, kind.traits.size_unit()},
                          .reserved_ahead = true});
  // Releasing what is already reserved to reserve it again would never end.
  if (outcome.shortage) outcome.shortage->smallest_useful_slab = reservation.piece.bytes;
  outcome.done = false;
  return outcome;
}

Outcome Grower::borrow(const Generation& generation, const backing::Kind& kind, Range bytes,
                       heap::Stamp stamp, const backing::RegionPin* region) {
  generation.refuse_in_host_callback();
  if (table_.overlaps_reserved(bytes)) {
    throw Error(PINLEDGER_INVALID_ARGUMENT,
                concat("the memory at ", format_address(bytes.begin),
                       " overlaps memory that the pool has pinned already"));
  }
  return fill(
      {.generation = generation,
       .kind = kind.traits.needs_owner ? backing::registered_range() : backing::pageable_range(),
       .need = region != nullptr ? need_for_region(region->memory)
                                 : need_for_range(table_.pages_to_borrow(bytes), system_),
       .borrowed = bytes,
       .stamp = stamp,
       .region = region});
}

Outcome Grower::fill(const Order& order) {
  Charge charge;
  {
    // In one step with the count, so that a thread which is refused knows to wait.
    const std::lock_guard lock(mutex_);
    auto granted = budget_.take(order.need);
    if (auto* shortage = std::get_if<Shortage>(&granted)) return {.shortage = std::move(*shortage)};
    charge = std::move(std::get<Charge>(granted));
    ++pinning_;
  }
  const Cleanup leave([&] {
    const std::lock_guard lock(mutex_);
    --pinning_;
    ++pins_ended_;
    pin_ended_.notify_all();
  });
  // Only now, so that a request which is refused costs the pool none of its slabs.
  const bool releases = !order.release.empty() && order.blocking == Blocking::allowed;
  const std::size_t released =
      releases ? releaser_.release_for_growth(order.release, charge.bytes()) : 0;
  Outcome outcome = pin(order, std::move(charge));
  outcome.released_bytes = released;
  return outcome;
}

Outcome Grower::pin(const Order& order, Charge charge) {
  const Generation& generation = order.generation;
  const std::size_t bytes = charge.bytes();
  SlabTable::NewSlab made(generation, std::move(charge));
  SlabInfo& info = made.info();
  const os::Clock::time_point start = os::Clock::now();
  try {
    info.slab = order.kind.make({bytes, order.borrowed, generation.context, generation.numa_node,
                                 options_.fork, order.blocking, nullptr, order.region},
                                system_);
  } catch (const Error& error) {
    if (!is_shortage(error.status())) throw;
    std::string cause = error.what();
    if (error.status() == PINLEDGER_PIN_REFUSED) {
      cause = concat("the driver refused to pin ", format_bytes(bytes), " (", cause, ")");
    }
    return {.shortage = Shortage{error.status(), std::move(cause), std::nullopt}};
  }
  made.pin_nanoseconds = os::nanoseconds_since(start);
  made.is_fallback =
      !order.kind.traits.needs_owner && backing::kind_of(options_.backing).traits.needs_owner;
  made.charge().settle(order.kind.traits.charged_to_cgroup);
  info.stamp = order.stamp;
  info.reserved_ahead = order.reserved_ahead;
  if (!info.slab.is_borrowed() && info.slab.range.begin % kMaxAlignment != 0) {
    slabs_misaligned_ = true;
  }
  const Cleanup publish([&] { on_change_(); });
  const SlabTable::Added added = table_.add(std::move(made), order.first);
  return {added.in_use && (order.first == nullptr || added.block != nullptr), added.block};
}

}  // namespace pinledger::slabs
