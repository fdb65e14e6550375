// Memory that the program has mapped itself. The pool pins it, but never unmaps it.
#include <pinledger/error.hpp>

#include "backing/registration.hpp"
#include "backing/shared_steps.hpp"
#include "base/text.hpp"
#include "os/procfs.hpp"

namespace pinledger::backing {
namespace {

void require_writable(Range range, const os::System& system) {
  const auto mappings = os::Procfs(system.procfs).own_mappings_in(range);
  if (!mappings) return;
  std::size_t writable = 0;
  for (const os::Mapping& mapping : *mappings) {
    if (mapping.writable) writable += mapping.range.overlap(range);
  }
  if (writable == range.bytes) return;
  throw Error(PINLEDGER_INVALID_ARGUMENT,
              concat("the ", format_bytes(range.bytes), " at ", format_address(range.begin),
                     " are not all mapped for writing"));
}

class BorrowedRange final : public Kind {
 public:
  constexpr explicit BorrowedRange(Traits own) : Kind(own) {}

  [[nodiscard]] Verdict release(const Slab& slab, const os::System& system) const override {
    return traits.needs_owner ? unregister_memory(slab, slab.borrowed, system) : Verdict::released;
  }

 private:
  void fill(Slab& slab, const Order& order, const os::System& system) const override {
    slab.borrowed = order.borrowed;
    slab.range = os::whole_pages(order.borrowed);
    require_writable(slab.range, system);
    if (traits.needs_owner) register_memory(slab, slab.borrowed, order.blocking, system);
    identify_mapping(slab, system);
  }
};

constexpr BorrowedRange kRegisteredRange({.label = Backing::registered, .release_waits = true});
constexpr BorrowedRange kPageableRange({.label = Backing::pageable, .needs_owner = false});

}  // namespace

const Kind& registered_range() { return kRegisteredRange; }
const Kind& pageable_range() { return kPageableRange; }

}  // namespace pinledger::backing
