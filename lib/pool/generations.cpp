#include "pool/generations.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "os/memory.hpp"
#include "os/numa.hpp"

namespace pinledger::detail {

using Standing = Holding::Standing;

std::shared_ptr<const driver::Owner> Generations::acquire_owner(driver::Blocking blocking) {
  if (options_.backing == Backing::pageable) return nullptr;
  const Generation* before = newest();
  try {
    return std::make_shared<driver::Owner>(before != nullptr ? before->device : options_.device,
                                           blocking);
  } catch (const Error& error) {
    if (error.status() != PINLEDGER_NO_DRIVER || options_.fallback == Fallback::none) throw;
    const std::string_view reason = error.what();
    warn(concat("pool ", in_quotes(options_.name),
                " falls back to pageable memory: ", reason.substr(0, reason.find(". "))));
    return nullptr;
  }
}

std::optional<int> Generations::choose_numa_node(const driver::Owner* owner) const {
  if (options_.numa >= 0) return options_.numa;
  if (options_.numa == kNumaOff || owner == nullptr || os::thread_has_numa_policy()) {
    return std::nullopt;
  }
  return os::numa_node_of_device(system_.sysfs, owner->pci_address());
}

const Generation& Generations::obtain(driver::Blocking blocking) {
  if (const Generation* generation = current()) return *generation;
  notice_reset();
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    // Its holder may be waiting for its turn with the driver, behind an unpin.
    if (options_.backing != Backing::pageable) {
      if (blocking == driver::Blocking::never) {
        throw Error(PINLEDGER_WOULD_WAIT, "another thread is giving the pool its owner");
      }
      driver::refuse_in_host_callback();
    }
    lock.lock();
  }
  const Generation* before = newest();
  if (before != nullptr && !before->ended) return *before;

  const auto owner = acquire_owner(blocking);
  const auto numa_node = choose_numa_node(owner.get());
  const bool same_heap = before != nullptr && before->heap_survives();
  auto heap = same_heap ? before->heap : std::make_shared<heap::Heap>(os::can_poison());
  Generation& fresh = all_.emplace_back();
  fresh.heap = std::move(heap);
  fresh.older = same_heap ? before->older : before;
  fresh.numa_node = numa_node;
  if (owner) {
    fresh.calls = &driver::api();
    fresh.context = owner->context();
    fresh.owner = owner;
    fresh.device = owner->device();
    fresh.backing = options_.backing;
  }
  owner_ = owner;
  occupy_lost_addresses();
  newest_.store(&fresh, std::memory_order_release);
  return fresh;
}

void Generations::notice_reset() {
  if (const Generation* generation = newest();
      generation == nullptr || generation->ended || current() != nullptr) {
    return;
  }
  std::size_t lost = 0;
  {
    const std::lock_guard lock(mutex_);
    if (newest()->ended || current() != nullptr) return;
    lost = write_off(*newest_);
    owner_.reset();
  }
  sweep_lost();
  if (lost == 0) return;
  warn(concat("pool ", in_quotes(options_.name), ": its GPU's context was reset, and took ",
              format_bytes(lost), " of pinned memory with it. Blocks from before the ",
              "reset can be freed, but not used"));
}

std::size_t Generations::write_off(Generation& generation) {
  std::shared_ptr<const driver::Owner> owner;  // its end calls the driver, so not under the lock
  const std::lock_guard lock(inventory_.mutex);
  generation.ended = true;
  ++inventory_.counters.resets;
  if (!generation.heap_survives()) generation.heap->stop_poisoning();
  std::size_t lost = 0;
  for (auto next = inventory_.holdings.begin(); next != inventory_.holdings.end();) {
    const auto holding = next++;
    const bool borrowed = holding->slab.borrowed.bytes > 0;
    if (generation.heap_survives() && !borrowed) continue;
    const bool pin_is_gone =
        holding->standing == Standing::kept_by_driver && !holding->still_mapped;
    if (!holding->is_reserved() && !pin_is_gone) continue;
    if (holding->slab.owner) owner = std::move(holding->slab.owner);
    if (holding->is_reserved()) lost += holding->bytes();
    if (pin_is_gone || holding->standing == Standing::set_aside) {
      backing::discard_remains(holding->slab);
      inventory_.holdings.erase(holding);
      continue;
    }
    holding->heap->count_outside_bytes(-static_cast<std::int64_t>(holding->slab.borrowed.bytes));
    if (os::can_poison() && !borrowed) os::unpoison(holding->slab.range);
    holding->standing = Standing::lost;
    holding->charge = {};
  }
  return lost;
}

/// The driver reuses addresses. Where we get there first, no new slab needs to be set aside.
void Generations::occupy_lost_addresses() {
  const std::lock_guard lock(inventory_.mutex);
  for (Holding& holding : inventory_.holdings) {
    if (holding.standing == Standing::lost && holding.slab.backing == Backing::host_alloc &&
        !holding.placeholder) {
      holding.placeholder = os::occupy(holding.slab.range);
    }
  }
}

void Generations::sweep_lost() {
  const std::lock_guard lock(inventory_.mutex);
  const heap::Heap* drained = nullptr;
  inventory_.holdings.remove_if([&](const Holding& holding) {
    if (holding.standing != Standing::lost || holding.slab.borrowed.bytes > 0) return false;
    if (std::exchange(drained, holding.heap) != holding.heap) holding.heap->drain_caches();
    if (!holding.heap->remove_slab(holding.slab.range)) return false;
    if (holding.placeholder) os::unmap(holding.slab.range);
    backing::discard_remains(holding.slab);
    return true;
  });
  for (Holding& holding : inventory_.holdings) {
    if (holding.standing != Standing::set_aside) continue;
    if (inventory_.overlaps_lost_blocks(holding.slab.range)) continue;
    holding.heap->add_slab(holding.slab.range);
    holding.standing = Standing::in_heap;
  }
}

void Generations::let_go_of_owner() noexcept {
  const std::lock_guard lock(mutex_);
  owner_.reset();
}

}  // namespace pinledger::detail
