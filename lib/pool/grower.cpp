#include "pool/grower.hpp"

#include <pinledger/pool.hpp>

#include "base/cleanup.hpp"
#include "base/text.hpp"
#include "driver/pin_scope.hpp"
#include "os/memory.hpp"

namespace pinledger::detail {
namespace {

using Standing = Holding::Standing;

}  // namespace

slabs::PoolShape Grower::shape(Blocking blocking) {
  slabs::PoolShape pool;
  if (blocking == Blocking::allowed)
    pool.outgrown_bytes = releaser_.excess_spare_above(heap::kFullSlab);
  const std::lock_guard lock(inventory_.mutex);
  for (const Holding& holding : inventory_.holdings) {
    if (holding.standing != Standing::in_heap) continue;
    pool.bytes += holding.bytes();
    if (holding.bytes() <= heap::kFullSlab) pool.shared_bytes += holding.bytes();
    pool.largest_slab = std::max(pool.largest_slab, holding.bytes());
  }
  return pool;
}

std::size_t Grower::least_slab_for(heap::Cut cut, Backing backing) const {
  return backing::size_rule(backing).at_least(cut.bytes + (slabs_misaligned_ ? cut.alignment : 0));
}

/// False at once if `count` is zero. Otherwise true, when one of the pins has ended.
bool Grower::wait_for_pins_in_flight(std::unique_lock<std::mutex>& lock, const unsigned& count) {
  if (count == 0) return false;
  const std::uint64_t seen = pins_ended_;
  pin_ended_.wait(lock, [&] { return pins_ended_ != seen; });
  return true;
}

Outcome Grower::grow(const Generation& generation, Backing backing, const heap::Request& request,
                     Blocking blocking) {
  generation.refuse_in_host_callback();
  const backing::SizeRule rule = backing::size_rule(backing);
  const heap::Cut cut = request.cut();
  const std::size_t least = least_slab_for(cut, backing);
  const slabs::PoolShape pool = shape(blocking);
  const bool waits = blocking == Blocking::allowed;

  std::unique_lock lock(mutex_);
  const std::size_t wanted = std::max(least, rule.at_least(sizer_.choose(cut.bytes, pool)));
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
    outcome = fill({generation, backing, {least, wanted, rule.unit}, &request, blocking});
    if (outcome.shortage && outcome.shortage->status == PINLEDGER_PIN_REFUSED && wanted > least) {
      outcome = fill({generation, backing, {least, least, rule.unit}, &request, blocking});
    }
    if (!outcome.shortage) {
      const std::lock_guard again(mutex_);
      sizer_.note_growth(cut.bytes, pool);
    }
  }
  // The budget may have gone into a slab that is still being pinned, and has room for us.
  if (outcome.shortage && outcome.shortage->lacking && waits) {
    lock.lock();
    if (wait_for_pins_in_flight(lock, pinning_)) return {};
  }
  return outcome;
}

Outcome Grower::reserve(const Generation& generation, Backing backing, heap::Cut cut) {
  generation.refuse_in_host_callback();
  const std::size_t size = least_slab_for(cut, backing);
  const slabs::Budget::Need need{size, size, backing::size_rule(backing).unit};
  return fill({generation, backing, need, nullptr, Blocking::allowed, true});
}

void Grower::keep_present_slabs() {
  const std::lock_guard lock(inventory_.mutex);
  for (Holding& holding : inventory_.holdings) holding.asked_for = true;
}

Outcome Grower::borrow(const Generation& generation, Backing backing, Range bytes,
                       heap::Stamp stamp) {
  generation.refuse_in_host_callback();
  const Range pages = os::whole_pages(bytes);
  {
    const std::lock_guard lock(inventory_.mutex);
    const auto in_the_way = [&](const Holding& holding) {
      return holding.is_reserved() && holding.slab.range.overlap(pages) > 0;
    };
    if (inventory_.bytes_where(in_the_way) > 0) {
      throw Error(PINLEDGER_INVALID_ARGUMENT,
                  concat("the memory at ", format_address(bytes.begin),
                         " shares a page with memory that the pool has pinned already"));
    }
  }
  const slabs::Budget::Need need{pages.bytes, pages.bytes, os::page_size(),
                                 os::bytes_in_memory(pages)};
  return fill({generation, backing, need, nullptr, Blocking::allowed, false, bytes, stamp});
}

backing::Slab Grower::make(const Order& order, std::size_t bytes) {
  const Generation& generation = order.generation;
  auto owner = generation.owner.lock();
  if (generation.calls != nullptr && !owner) throw driver::OwnerWasReset();
  if (order.borrowed.bytes > 0) {
    if (order.backing == Backing::pageable) owner.reset();
    return backing::borrow(order.borrowed, std::move(owner), procfs_);
  }
  return backing::make(order.backing, bytes,
                       {std::move(owner), generation.numa_node, options_.fork, order.blocking},
                       procfs_);
}

Outcome Grower::fill(const Order& order) {
  slabs::Charge charge;
  {
    // In one step with the count, so that a thread which is refused knows to wait.
    const std::lock_guard lock(mutex_);
    auto granted = budget_.take(order.need);
    if (auto* shortage = std::get_if<slabs::Shortage>(&granted))
      return {.shortage = std::move(*shortage)};
    charge = std::move(std::get<slabs::Charge>(granted));
    ++pinning_;
  }
  const Cleanup leave([&] {
    const std::lock_guard lock(mutex_);
    --pinning_;
    ++pins_ended_;
    pin_ended_.notify_all();
  });
  // Only now, so that a request which is refused costs the pool none of its slabs.
  if (order.first != nullptr && order.blocking == Blocking::allowed)
    releaser_.release_excess_spare();

  // The list node is made now, so that nothing can fail between the pin and the books.
  Inventory::Holdings made(1);
  Holding& holding = made.front();
  holding.charge = std::move(charge);

  const os::Clock::time_point start = os::Clock::now();
  try {
    holding.slab = make(order, holding.charge.bytes());
  } catch (const Error& error) {
    if (!slabs::is_shortage(error.status())) throw;
    const std::string size = format_bytes(holding.charge.bytes());
    const bool refused = error.status() == PINLEDGER_PIN_REFUSED;
    return {.shortage = slabs::Shortage{
                error.status(),
                refused ? concat("the driver refused to pin ", size, " (", error.what(), ")")
                        : error.what(),
                std::nullopt}};
  }
  holding.charge.settle(holding.slab.backing);
  const Cleanup publish([&] { books_.publish_slabs(); });
  const std::lock_guard lock(inventory_.mutex);
  Stats& counters = inventory_.counters;
  ++counters.pins;
  counters.total_pinned_bytes += holding.bytes();
  counters.pin_nanoseconds += os::nanoseconds_since(start);
  if (holding.slab.backing == Backing::pageable && options_.backing != Backing::pageable) {
    ++counters.fallbacks;
  }
  return admit(order, made);
}

/// Under the inventory's lock.
Outcome Grower::admit(const Order& order, Inventory::Holdings& made) {
  Holding& holding = made.front();
  const bool borrowed = order.borrowed.bytes > 0;
  if (order.generation.heap_is_lost() || (order.generation.ended && borrowed)) {
    backing::discard_remains(holding.slab);
    throw driver::OwnerWasReset();
  }
  heap::Heap& heap = *order.generation.heap;
  holding.heap = &heap;
  holding.serial = ++inventory_.last_serial;
  holding.stamp = order.stamp;
  holding.asked_for = order.asked_for;
  // If the heap finds no memory for it, it stays set aside until the next sweep.
  holding.standing = borrowed ? Standing::borrowed : Standing::set_aside;
  inventory_.holdings.splice(inventory_.holdings.end(), made);
  std::uint64_t& peak = inventory_.counters.peak_reserved_bytes;
  peak = std::max<std::uint64_t>(peak, inventory_.reserved_bytes());

  if (borrowed) {
    heap.count_outside_bytes(static_cast<std::int64_t>(order.borrowed.bytes));
    return {.done = true};
  }
  if (inventory_.overlaps_lost_blocks(holding.slab.range)) return {};
  void* block = heap.add_slab(holding.slab.range, order.first);
  holding.standing = Standing::in_heap;
  if (holding.slab.range.begin % kMaxAlignment != 0) slabs_misaligned_ = true;
  return {order.first == nullptr || block != nullptr, block};
}

}  // namespace pinledger::detail
