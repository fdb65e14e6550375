// backing=auto: huge pages where they can be had quickly, and otherwise the driver's own memory.
#pragma once

#include <atomic>
#include <string>

#include "backing/kind.hpp"

namespace pinledger::backing {

struct Pick {
  const Kind& kind;
  std::string reason;
};

/// What `auto` tries first. The driver is asked only about a `device` that is given, and must then
/// be initialised.
Pick pick_automatically(Fork fork, std::optional<int> device, const os::System& system);

/// Makes each slab with a kind of huge pages, or with host_alloc while that kind fails or is slow.
/// A slab's `kind` is the one that made it, never this. Sizes follow host_alloc's rule, so that
/// either can serve an order.
class Automatic final : public Kind {
 public:
  explicit Automatic(const Kind& fast);

  [[nodiscard]] Verdict release(const Slab& slab, const os::System& system) const override {
    return slab.kind->release(slab, system);
  }

 private:
  void fill(Slab& slab, const Order& order, const os::System& system) const override;
  [[nodiscard]] std::optional<Slab> try_fast(Order order, const os::System& system) const;

  const Kind& fast_;
  mutable std::atomic<std::chrono::nanoseconds> allowance_{os::HugePageEffort::kFullAllowance};
  mutable std::atomic<os::Clock::time_point> paused_until_{os::Clock::time_point::min()};
};

}  // namespace pinledger::backing
