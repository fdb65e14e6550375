#include "slabs/generations.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "os/numa_binding.hpp"

namespace pinledger::slabs {

std::shared_ptr<const driver::Owner> Generations::acquire_owner(driver::Blocking blocking) {
  if (!backing::kind_of(options_.backing).traits.needs_owner) return nullptr;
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
  std::optional<int> node;
  if (options_.numa >= 0) node = options_.numa;
  if (options_.numa == kNumaAuto && owner != nullptr && !os::thread_has_numa_policy()) {
    node = os::numa_node_of_device(system_.sysfs, owner->pci_address());
  }
  if (!node || !all_.empty() || !os::has_several_numa_nodes(system_.sysfs)) return node;
  if (const auto refusal = os::why_numa_is_refused()) {
    warn(concat("pool ", in_quotes(options_.name), " can't place its slabs on NUMA node ", *node,
                ", so copies may be slower: ", *refusal, ", or set numa=off"));
  }
  return node;
}

const Generation& Generations::obtain(driver::Blocking blocking) {
  if (const Generation* generation = current()) return *generation;
  notice_reset();
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    // Its holder may be waiting for its turn with the driver, behind an unpin.
    if (backing::kind_of(options_.backing).traits.needs_owner) {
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
  const backing::Kind* kind = &backing::kind_of(options_.backing, options_.fork);
  const bool is_automatic = owner && options_.backing == Backing::automatic;
  if (is_automatic) {
    kind = &backing::pick_automatically(options_.fork, owner->device(), system_).kind;
  }
  auto gpu_numa_node =
      owner ? os::numa_node_of_device(system_.sysfs, owner->pci_address()) : std::nullopt;
  // No memory is nearer than any other to a GPU whose node has none.
  if (gpu_numa_node && !os::numa_node_has_memory(system_.sysfs, *gpu_numa_node)) {
    gpu_numa_node.reset();
  }
  Generation& fresh = all_.emplace_back();
  fresh.heap = std::move(heap);
  fresh.older = same_heap ? before->older : before;
  fresh.numa_node = numa_node;
  fresh.number = all_.size() - 1;
  if (owner) {
    fresh.calls = &driver::api();
    fresh.context = owner->context();
    fresh.owner = owner;
    fresh.device = owner->device();
    fresh.gpu_numa_node = gpu_numa_node;
    const bool can_switch = is_automatic && kind != &backing::host_alloc();
    fresh.kind = can_switch ? &fresh.automatic.emplace(*kind) : kind;
  }
  owner_ = owner;
  table_.occupy_lost_addresses();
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
    lost = table_.lose_to_reset(*newest_);
    owner_.reset();
  }
  table_.sweep_lost();
  if (lost == 0) return;
  warn(concat("pool ", in_quotes(options_.name), ": its GPU's context was reset, and took ",
              format_bytes(lost), " of pinned memory with it. Blocks from before the ",
              "reset can be freed, but not used"));
}

void Generations::let_go_of_owner() noexcept {
  const std::lock_guard lock(mutex_);
  owner_.reset();
}

}  // namespace pinledger::slabs
