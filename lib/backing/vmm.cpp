// cuMemCreate on the host. It stalls no other thread, waits for no kernel and survives a reset.
#include <vector>

#include "backing/backings.hpp"
#include "base/cleanup.hpp"
#include "driver/pin_scope.hpp"
#include "os/memory.hpp"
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

}  // namespace

void make_vmm(Slab& slab, std::size_t bytes, const Placement& placement, const os::Procfs& procfs) {
  const driver::Api& calls = driver::api();
  // The driver wants a node, and knows nothing of the thread's policy.
  const int node = placement.numa_node ? *placement.numa_node : os::numa_node_of_thread();
  const driver::MemoryProperties properties{.location = {MemoryLocation::kHostNuma, node}};
  const auto access = everyone(calls, properties.location);
  {
    const driver::PinScope scope(slab.owner->context(), placement.blocking);
    driver::DeviceAddress begin = 0;
    driver::check_pin(calls.cuMemAddressReserve(&begin, bytes, os::kHugePageSize, 0, 0),
                      "cuMemAddressReserve");
    Cleanup unreserve([&] { calls.cuMemAddressFree(begin, bytes); });
    driver::MemoryHandle handle = 0;
    driver::check_pin(calls.cuMemCreate(&handle, bytes, &properties, 0),
                      "cuMemCreate (backing=vmm needs driver 535 or later)");
    // The mapping keeps the memory from here on.
    const Cleanup release_handle([&] { calls.cuMemRelease(handle); });
    driver::check_pin(calls.cuMemMap(begin, bytes, 0, handle, 0), "cuMemMap");
    Cleanup unmap([&] { calls.cuMemUnmap(begin, bytes); });
    driver::check_pin(calls.cuMemSetAccess(begin, bytes, access.data(), access.size()),
                      "cuMemSetAccess");
    unmap.cancel();
    unreserve.cancel();
    slab.range = {begin, bytes};
    apply_fork_option(slab, placement.fork);
  }
  identify_mapping(slab, procfs);
}

Verdict release_vmm(const Slab& slab, const os::Procfs& procfs) {
  driver::refuse_if_exiting();
  const driver::Api& calls = driver::api();
  const auto unmap = [&] {
    const bool claims_success =
        calls.cuMemUnmap(slab.range.begin, slab.range.bytes) == driver::kSuccess;
    // All these mappings have one inode, so look while the addresses are still ours.
    const Verdict verdict = check_mapping(slab, procfs);
    if (verdict == Verdict::still_mapped) return verdict;
    if (!claims_success) return Verdict::still_pinned;
    calls.cuMemAddressFree(slab.range.begin, slab.range.bytes);
    return verdict;
  };
  try {
    const driver::PinScope scope(slab.owner->context());
    return unmap();
  } catch (const driver::OwnerWasReset&) {
    const driver::DriverTurn turn(calls);  // the memory belongs to no context
    return unmap();
  }
}

}  // namespace pinledger::backing
