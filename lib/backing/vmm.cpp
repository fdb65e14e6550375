// cuMemCreate on the host. It stalls no other thread, waits for no kernel and survives a reset.
#include <vector>

#include <pinledger/error.hpp>

#include "backing/shared_steps.hpp"
#include "base/cleanup.hpp"
#include "base/text.hpp"
#include "driver/pin_scope.hpp"
#include "os/numa.hpp"

namespace pinledger::backing {
namespace {

using driver::MemoryLocation;

/// The CPU and every GPU, since a copy can come before the pool hears of its stream. Access needs
/// no context on those GPUs.
std::vector<driver::MemoryAccess> everyone(const driver::Api& calls, MemoryLocation host) {
  std::vector<driver::MemoryAccess> access{{host}};
  const int devices = driver::initialize();
  for (int device = 0; device < devices; ++device) {
    int supported = 0;
    driver::check(calls.cuDeviceGetAttribute(&supported, driver::kAttributeVirtualMemory, device),
                  "cuDeviceGetAttribute");
    if (supported != 0) access.push_back({{MemoryLocation::kDevice, device}});
  }
  return access;
}

constexpr std::size_t kGranularity = 2_MiB;

driver::MemoryHandle create(const driver::Api& calls, std::size_t bytes,
                            const driver::MemoryProperties& properties) {
  driver::MemoryHandle handle = 0;
  const driver::Result result = calls.cuMemCreate(&handle, bytes, &properties, 0);
  if (result == driver::kSuccess) return handle;
  // The driver places the memory with the kernel's NUMA calls, and fails if it can't.
  if (const auto refusal = os::why_numa_is_refused()) {
    throw Error(PINLEDGER_PIN_REFUSED,
                concat(driver::describe(result, "cuMemCreate"),
                       ": backing=vmm must choose a NUMA node, but ", *refusal));
  }
  driver::check_pin(result, "cuMemCreate (backing=vmm needs driver 535 or later)");
  return handle;
}

class Vmm final : public Kind {
 public:
  constexpr Vmm()
      : Kind({.label = Backing::vmm,
              .unit = kGranularity,
              .survives_reset = true,
              .charged_to_cgroup = false}) {}

  [[nodiscard]] Verdict release(const Slab& slab, const os::System& system) const override {
    driver::refuse_if_exiting();
    try {
      const driver::PinScope scope(slab.owner);
      return unmap(slab, system);
    } catch (const driver::OwnerWasReset&) {
      const driver::DriverTurn turn(driver::api());  // the memory belongs to no context
      return unmap(slab, system);
    }
  }

 private:
  [[nodiscard]] Verdict unmap(const Slab& slab, const os::System& system) const {
    const driver::Api& calls = driver::api();
    const bool claims_success =
        calls.cuMemUnmap(slab.range.begin, slab.range.bytes) == driver::kSuccess;
    // All these mappings have one inode, so look while the addresses are still ours.
    const Verdict verdict = check(slab, system);
    if (verdict == Verdict::still_mapped) return verdict;
    if (!claims_success) return Verdict::still_pinned;
    calls.cuMemAddressFree(slab.range.begin, slab.range.bytes);
    return verdict;
  }

  void fill(Slab& slab, const Order& order, const os::System& system) const override {
    const driver::Api& calls = driver::api();
    const std::size_t bytes = order.bytes;
    // The driver wants a node, and knows nothing of the thread's policy.
    const int node = order.numa_node ? *order.numa_node : os::numa_node_of_thread();
    const driver::MemoryProperties properties{.location = {MemoryLocation::kHostNuma, node}};
    const auto access = everyone(calls, properties.location);
    {
      const driver::PinScope scope(slab.owner, order.blocking);
      driver::DeviceAddress begin = 0;
      driver::check_pin(calls.cuMemAddressReserve(&begin, bytes, kGranularity, 0, 0),
                        "cuMemAddressReserve");
      Cleanup unreserve([&] { calls.cuMemAddressFree(begin, bytes); });
      const driver::MemoryHandle handle = create(calls, bytes, properties);
      // The mapping keeps the memory from here on.
      const Cleanup release_handle([&] { calls.cuMemRelease(handle); });
      driver::check_pin(calls.cuMemMap(begin, bytes, 0, handle, 0), "cuMemMap");
      Cleanup undo_mapping([&] { calls.cuMemUnmap(begin, bytes); });
      driver::check_pin(calls.cuMemSetAccess(begin, bytes, access.data(), access.size()),
                        "cuMemSetAccess");
      undo_mapping.cancel();
      unreserve.cancel();
      slab.range = {begin, bytes};
      slab.numa = os::NumaPlacement::all_on(node);  // the kernel can't say for such a mapping
      apply_fork_option(slab, order.fork);
    }
    identify_mapping(slab, system);
  }
};

constexpr Vmm kVmm;

}  // namespace

const Kind& vmm() { return kVmm; }

}  // namespace pinledger::backing
