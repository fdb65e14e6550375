// cuMemHostAlloc. Each slab is a mapping with an inode of its own, so its release can be checked.
#include "backing/shared_steps.hpp"
#include "driver/pin_scope.hpp"
#include "os/numa.hpp"

namespace pinledger::backing {
namespace {

class HostAlloc final : public Kind {
 public:
  // Below 2 MiB the driver packs allocations into one mapping, which could not be checked.
  constexpr HostAlloc()
      : Kind({.label = Backing::host_alloc,
              .smallest = 2_MiB,
              .unmapped_by_reset = true,
              .release_waits = true}) {}

  [[nodiscard]] Verdict release(const Slab& slab, const os::System& system) const override {
    const driver::PinScope scope(slab.owner);
    const bool claims_success = scope->cuMemFreeHost(slab.range.pointer()) == driver::kSuccess;
    if (!claims_success) scope.throw_if_reset();
    const Verdict verdict = check(slab, system);
    return verdict == Verdict::unchecked && !claims_success ? Verdict::still_pinned : verdict;
  }

 private:
  void fill(Slab& slab, const Order& order, const os::System& system) const override {
    {
      const driver::PinScope scope(slab.owner, order.blocking);
      const os::PreferredNumaNode near(order.numa_node);
      void* begin = nullptr;
      driver::check_pin(scope->cuMemHostAlloc(&begin, order.bytes, driver::kPortableAndMapped),
                        "cuMemHostAlloc");
      slab.range = {address_of(begin), order.bytes};
      apply_fork_option(slab, order.fork);
    }
    identify_mapping(slab, system);
  }
};

constexpr HostAlloc kHostAlloc;

}  // namespace

const Kind& host_alloc() { return kHostAlloc; }

}  // namespace pinledger::backing
