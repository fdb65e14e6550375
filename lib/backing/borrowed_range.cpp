// Memory that the program or a region has mapped. The pool pins it, but never unmaps it.
#include "backing/borrowed_range.hpp"

#include <pinledger/error.hpp>

#include "backing/region_pin.hpp"
#include "backing/registration.hpp"
#include "backing/shared_steps.hpp"
#include "base/text.hpp"
#include "os/procfs.hpp"

namespace pinledger::backing {
namespace {

constexpr std::size_t kLeastPrepared = 1_MiB;

struct Access {
  bool is_read_only = false;
  bool has_private_pages = true;
};

/// Throws INVALID_ARGUMENT unless all of `pages` can be read, and all or none of them written.
Access find_access(Range pages, const os::System& system) {
  const auto mappings = os::Procfs(system.procfs).own_mappings_in(pages);
  if (!mappings) return {};
  std::size_t readable = 0;
  std::size_t writable = 0;
  bool has_private_pages = false;
  for (const os::Mapping& mapping : *mappings) {
    if (mapping.readable || mapping.writable) readable += mapping.range.overlap(pages);
    if (mapping.writable) writable += mapping.range.overlap(pages);
    has_private_pages |= !mapping.shared;
  }
  if (readable == pages.bytes && (writable == 0 || writable == pages.bytes)) {
    return {writable == 0, has_private_pages};
  }
  throw Error(PINLEDGER_INVALID_ARGUMENT,
              concat("the ", format_bytes(pages.bytes), " at ", format_address(pages.begin),
                     readable < pages.bytes ? " are not all mapped for reading"
                                            : " are partly read-only. Pin the parts one by one"));
}

/// Otherwise the driver makes the pages, on one thread, and freezes all others meanwhile.
void prepare(Range pages, Access access, const Order& order, const os::System& system) {
  if (pages.bytes < kLeastPrepared) return;
  // Only a private page needs a write to come into being. A write would make a file's pages dirty.
  using enum os::Population::Method;
  const bool writes = access.has_private_pages && !access.is_read_only;
  os::populate(pages, {.method = writes ? as_if_written : as_if_read, .numa_node = order.numa_node},
               system);
}

class BorrowedRange final : public Kind {
 public:
  constexpr explicit BorrowedRange(Traits own) : Kind(own) {}

  [[nodiscard]] Verdict release(const Slab& slab, const os::System& system) const override {
    if (!traits.needs_owner) return Verdict::released;
    if (slab.part_bytes > 0) return unregister_parts(slab, slab.borrowed.bytes, system);
    return unregister_memory(slab, slab.borrowed, system);
  }

 private:
  void fill(Slab& slab, const Order& order, const os::System& system) const override {
    slab.borrowed = order.borrowed;
    slab.range = os::whole_pages(order.borrowed);
    if (order.region != nullptr) {
      pin_region(slab, *order.region, order, system);
    } else {
      const Access access = find_access(slab.range, system);
      slab.is_read_only = access.is_read_only;
      prepare(slab.range, access, order, system);
      if (traits.needs_owner) register_memory(slab, slab.borrowed, order.blocking, system);
    }
    identify_mapping(slab, system);
  }
};

constexpr BorrowedRange kRegisteredRange({.label = Backing::registered, .release_waits = true});
constexpr BorrowedRange kPageableRange({.label = Backing::pageable, .needs_owner = false});

}  // namespace

void prepare_for_registration(Range bytes, bool only_for_reading) try {
  if (bytes.bytes < kLeastPrepared || bytes.end() + os::page_size() < bytes.begin) return;
  const os::System system;
  const Range pages = os::whole_pages(bytes);
  Access access = find_access(pages, system);
  access.is_read_only |= only_for_reading;
  prepare(pages, access, {}, system);
} catch (const Error&) {
  // Its pages are as the program left them, or further along.
}

const Kind& registered_range() { return kRegisteredRange; }
const Kind& pageable_range() { return kPageableRange; }

}  // namespace pinledger::backing
