// Private huge pages, registered with the driver. Most of a pin's time goes on making pages, and
// here that happens on many threads, while the driver is free to serve others.
#include "backing/registration.hpp"
#include "backing/shared_steps.hpp"
#include "base/cleanup.hpp"

namespace pinledger::backing {
namespace {

class HugePages final : public Kind {
 public:
  constexpr HugePages()
      : Kind({.label = Backing::huge_pages, .unit = os::kSlabAlignment, .release_waits = true}) {}

  [[nodiscard]] Verdict release(const Slab& slab, const os::System& system) const override {
    const Verdict verdict = unregister_memory(slab, slab.range, system);
    // Unmapping pages that are still pinned would free nothing, and hide them from the RSS.
    if (verdict != Verdict::still_pinned) discard_remains(slab);
    return verdict;
  }

  void discard_remains(const Slab& slab) const noexcept override { os::unmap_guarded(slab.range); }

 private:
  void fill(Slab& slab, const Order& order, const os::System& system) const override {
    map_resident(slab, order, {.method = os::Population::Method::private_huge}, Fork::hide, system);
    Cleanup unmap([&] { discard_remains(slab); });
    register_memory(slab, slab.range, order.blocking, system);
    unmap.cancel();
  }
};

constexpr HugePages kHugePages;

}  // namespace

const Kind& huge_pages() { return kHugePages; }

}  // namespace pinledger::backing
