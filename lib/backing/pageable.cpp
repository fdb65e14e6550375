// Plain resident memory, for machines with no GPU.
#include "backing/shared_steps.hpp"

namespace pinledger::backing {
namespace {

class Pageable final : public Kind {
 public:
  constexpr Pageable() : Kind({.label = Backing::pageable, .needs_owner = false}) {}

  [[nodiscard]] Verdict release(const Slab& slab, const os::System& /*system*/) const override {
    discard_remains(slab);
    return Verdict::released;  // by the kernel itself, with no driver in between
  }

  void discard_remains(const Slab& slab) const noexcept override { os::unmap_guarded(slab.range); }

 private:
  void fill(Slab& slab, const Order& order, const os::System& system) const override {
    const bool shared = order.fork == Fork::share;
    map_resident(slab, order, shared ? os::Pages::small_shared : os::Pages::huge_private,
                 order.fork, system);
    if (shared) identify_mapping(slab, system);
  }
};

constexpr Pageable kPageable;

}  // namespace

const Kind& pageable() { return kPageable; }

}  // namespace pinledger::backing
