#include "backing/automatic.hpp"

#include <pinledger/error.hpp>

#include "driver/driver.hpp"
#include "os/huge_pages.hpp"
#include "os/memory.hpp"

namespace pinledger::backing {
namespace {

/// False also if the driver does not say.
bool is_known_to_lack(int device, int attribute) {
  int value = 1;
  const driver::Result result = driver::api().cuDeviceGetAttribute(&value, attribute, device);
  return result == driver::kSuccess && value == 0;
}

Traits with_sizes_of_host_alloc(Traits traits) {
  traits.unit = host_alloc().traits.unit;
  traits.smallest = host_alloc().traits.smallest;
  return traits;
}

}  // namespace

Pick pick_automatically(Fork fork, std::optional<int> device, const os::System& system) {
  if (device && is_known_to_lack(*device, driver::kAttributeHostRegister)) {
    return {host_alloc(), "the GPU can't register memory"};
  }
  // Programs pass pinned pointers straight to kernels.
  if (device && is_known_to_lack(*device, driver::kAttributeSameAddressForRegistered)) {
    return {host_alloc(), "the GPU would see registered memory at another address"};
  }
  auto obstacle = os::why_no_shared_huge_pages(system.sysfs);
  if (!obstacle) return {shared_huge_pages(), "the kernel can put shared memory on huge pages"};
  if (fork == Fork::hide && !os::why_no_private_huge_pages(system.sysfs)) {
    return {huge_pages(), "with fork=hide they can be private memory"};
  }
  return {host_alloc(), std::move(*obstacle)};
}

Automatic::Automatic(const Kind& fast) : Kind(with_sizes_of_host_alloc(fast.traits)), fast_(fast) {}

void Automatic::fill(Slab& slab, const Order& order, const os::System& system) const {
  std::optional<Slab> made = try_fast(order, system);
  slab = made ? std::move(*made) : host_alloc().make(order, system);
}

std::optional<Slab> Automatic::try_fast(Order order, const os::System& system) const {
  // Long enough that the tries cost a fragmented node well under 1% of its time.
  constexpr std::chrono::seconds kPause{10};
  if (system.now() < paused_until_.load() || order.bytes < os::huge_page_size(system.sysfs)) {
    return std::nullopt;
  }
  os::HugePageEffort effort{.allowance = allowance_, .needs_some = true};
  order.huge_page_effort = &effort;
  std::optional<Slab> slab;
  try {
    slab = fast_.make(order, system);
  } catch (const Error& error) {
    if (error.status() == PINLEDGER_WOULD_WAIT || error.status() == PINLEDGER_EXITING) throw;
  }
  const bool pauses = !slab || effort.given_up;
  allowance_ = pauses ? os::HugePageEffort::kFullAllowance : effort.allowance;
  if (pauses) paused_until_ = system.now() + kPause;
  return slab;
}

}  // namespace pinledger::backing
