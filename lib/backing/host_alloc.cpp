// cuMemHostAlloc. Each slab is a mapping with an inode of its own, so its release can be checked.
#include "backing/backings.hpp"
#include "driver/pin_scope.hpp"
#include "os/numa.hpp"

namespace pinledger::backing {

void make_host_alloc(Slab& slab, std::size_t bytes, const Placement& placement,
                     const os::Procfs& procfs) {
  {
    const driver::PinScope scope(slab.owner->context(), placement.blocking);
    const os::PreferredNumaNode near(placement.numa_node);
    void* begin = nullptr;
    driver::check_pin(scope->cuMemHostAlloc(&begin, bytes, driver::kPortableAndMapped),
                      "cuMemHostAlloc");
    slab.range = {address_of(begin), bytes};
    apply_fork_option(slab, placement.fork);
  }
  identify_mapping(slab, procfs);
}

Verdict release_host_alloc(const Slab& slab, const os::Procfs& procfs) {
  const driver::PinScope scope(slab.owner->context());
  const bool claims_success = scope->cuMemFreeHost(slab.range.pointer()) == driver::kSuccess;
  const Verdict verdict = check_mapping(slab, procfs);
  return verdict == Verdict::unchecked && !claims_success ? Verdict::still_pinned : verdict;
}

}  // namespace pinledger::backing
