// The ways to make a slab. Code outside this folder asks a kind for its traits, and never which
// kind it is.
#pragma once

#include <optional>

#include <pinledger/options.hpp>

#include "backing/slab.hpp"
#include "driver/owner.hpp"
#include "os/populate.hpp"
#include "os/system.hpp"

namespace pinledger::backing {

struct RegionPin;

struct Traits {
  Backing label = Backing::pageable;  ///< in options, ledgers and metrics
  std::size_t unit = 0;               ///< a slab's size is a multiple of this and of a page
  std::size_t smallest = 0;
  bool needs_owner = true;
  bool survives_reset = false;     ///< it stays pinned when its owner is reset
  bool unmapped_by_reset = false;  ///< so that its addresses can be given to others
  bool release_waits = false;      ///< for running kernels, and freezes other threads meanwhile
  bool charged_to_cgroup = true;

  [[nodiscard]] std::size_t size_unit() const;
  /// The smallest slab that holds `bytes`.
  [[nodiscard]] std::size_t size_for(std::size_t bytes) const {
    return round_up(std::max(bytes, smallest), size_unit());
  }
};

// NOLINTBEGIN(readability-redundant-member-init): the braces let callers leave fields out
struct Order {
  std::size_t bytes = 0;
  Range borrowed{};  ///< in place of `bytes`, for a kind that pins the program's own memory
  driver::ContextRef owner{};
  std::optional<int> numa_node{};
  Fork fork = Fork::hide;
  driver::Blocking blocking = driver::Blocking::allowed;  ///< for the turn at the driver
  os::HugePageEffort* huge_page_effort = nullptr;
  const RegionPin* region = nullptr;  ///< if `borrowed` is a region
};
// NOLINTEND(readability-redundant-member-init)

/// What the kernel says about a release.
enum class Verdict {
  released,
  unchecked,     ///< it gave no means to tell
  still_mapped,  ///< the driver kept the mapping or its file, and check() shows for how long
  still_pinned,  ///< the driver kept its references to the pages
};

/// Thread-safe. The caller keeps a slab's owner retained.
class Kind {
 public:
  const Traits traits;

  /// Makes a resident slab. Throws PIN_REFUSED, OUT_OF_MEMORY, WOULD_WAIT, DRIVER_ERROR, EXITING or
  /// driver::OwnerWasReset, and for borrowed memory INVALID_ARGUMENT. It then leaves nothing
  /// behind.
  [[nodiscard]] Slab make(const Order& order, const os::System& system) const;

  /// Releases the slab under its owner, and asks the kernel. If it throws, the slab is as it was.
  [[nodiscard]] virtual Verdict release(const Slab& slab, const os::System& system) const = 0;

  /// Asks the kernel whether it still holds a released slab. It makes no driver call.
  [[nodiscard]] virtual Verdict check(const Slab& slab, const os::System& system) const noexcept;

  /// Frees what is left of a slab whose pin ended with its owner. It makes no driver call.
  virtual void discard_remains(const Slab& /*slab*/) const noexcept {}

  Kind(const Kind&) = delete;
  Kind& operator=(const Kind&) = delete;

 protected:
  constexpr explicit Kind(Traits own) : traits(own) {}
  ~Kind() = default;

 private:
  /// Gives its memory to a slab that has its kind and its owner.
  virtual void fill(Slab& slab, const Order& order, const os::System& system) const = 0;
};

/// For a value of the `backing` option. For `auto` it is host_alloc, whose sizes that follows.
const Kind& kind_of(Backing backing, Fork fork = Fork::hide);

const Kind& host_alloc();
const Kind& huge_pages();
const Kind& shared_huge_pages();
const Kind& vmm();
const Kind& pageable();

// For the program's own memory. The second only describes it, for a pool that can't pin.
const Kind& registered_range();
const Kind& pageable_range();

}  // namespace pinledger::backing
