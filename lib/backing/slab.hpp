#pragma once

#include <memory>
#include <optional>

#include <pinledger/options.hpp>

#include "driver/owner.hpp"
#include "os/fork.hpp"
#include "os/procfs.hpp"

namespace pinledger::backing {

/// What a new slab is made under.
struct Placement {
  std::shared_ptr<const driver::Owner> owner;  ///< null for pageable memory
  std::optional<int> numa_node;
  Fork fork = Fork::hide;
  driver::Blocking blocking = driver::Blocking::allowed;  ///< for the turn at the driver
};

/// One registration with the driver.
struct Slab {
  Backing backing = Backing::pageable;
  std::shared_ptr<const driver::Owner> owner;
  Range range;  ///< whole pages

  /// For memory of the program's own, the bytes that it named. Otherwise empty.
  Range borrowed;

  /// The shared mapping behind it. Zero if it is private, or procfs could not be read.
  os::FileId file;
  std::uint64_t file_offset = 0;

  /// The node's pin counter rose when it was pinned, so that can check its release.
  bool pin_was_counted = false;

  os::ForkWatch forks;  ///< from before it was mapped
  bool hidden_from_children = false;

  [[nodiscard]] bool may_be_inherited() const { return !hidden_from_children && forks.saw_fork(); }
};

/// What the kernel says about a release.
enum class Verdict {
  released,
  unchecked,     ///< it gave no means to tell
  still_mapped,  ///< the driver kept the mapping
  still_pinned,  ///< the driver kept its references to the pages
};

/// The size of a slab of this backing is a multiple of `unit`, and no less than `smallest`.
struct SizeRule {
  std::size_t unit;
  std::size_t smallest;

  [[nodiscard]] std::size_t at_least(std::size_t bytes) const {
    return round_up(std::max(bytes, smallest), unit);
  }
};
SizeRule size_rule(Backing backing);

/// Makes a resident slab. Throws PIN_REFUSED, OUT_OF_MEMORY, WOULD_WAIT, DRIVER_ERROR, EXITING or
/// driver::OwnerWasReset, and then leaves nothing behind.
Slab make(Backing backing, std::size_t bytes, const Placement& placement, const os::Procfs& procfs);

/// Pins memory that the program has mapped; with no owner, only describes it. Throws as make does,
/// or INVALID_ARGUMENT.
Slab borrow(Range bytes, std::shared_ptr<const driver::Owner> owner, const os::Procfs& procfs);

/// Releases the slab under its owner, and asks the kernel. If it throws, the slab is as it was.
Verdict release(const Slab& slab, const os::Procfs& procfs);

/// Frees what is left of a slab whose pin has ended with its owner's context, with no driver call.
void discard_remains(const Slab& slab) noexcept;

}  // namespace pinledger::backing
