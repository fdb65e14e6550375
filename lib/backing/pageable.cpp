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
    const bool is_shared = order.fork == Fork::share;
    using enum os::Population::Method;
    map_resident(slab, order, {.method = is_shared ? shared : private_huge}, order.fork, system);
    if (is_shared) identify_mapping(slab, system);
  }
};

constexpr Pageable kPageable;

}  // namespace

const Kind& pageable() { return kPageable; }

}  // namespace pinledger::backing
