// Huge pages in a memory file, registered with the driver. A fork copies nothing, the child can
// read them, and the file tells exactly whether a release has worked.
#include "backing/registration.hpp"
#include "backing/shared_steps.hpp"
#include "backing/slab_file.hpp"
#include "base/cleanup.hpp"

namespace pinledger::backing {
namespace {

class SharedHugePages final : public Kind {
 public:
  constexpr SharedHugePages()
      : Kind({.label = Backing::huge_pages, .unit = os::kSlabAlignment, .release_waits = true}) {}

  [[nodiscard]] Verdict release(const Slab& slab, const os::System& system) const override {
    const Verdict by_counter = unregister_memory(slab, slab.range, system);
    if (by_counter == Verdict::still_pinned) return by_counter;
    os::unmap_guarded(slab.range);
    const Verdict by_seal = check(slab, system);
    return by_seal != Verdict::unchecked ? by_seal : by_counter;
  }

  [[nodiscard]] Verdict check(const Slab& slab, const os::System& system) const noexcept override {
    const os::SealAnswer answer = slab.open_file->seal(system);
    if (answer == os::SealAnswer::accepted) return Verdict::released;
    return answer == os::SealAnswer::pinned ? Verdict::still_mapped : Verdict::unchecked;
  }

  void discard_remains(const Slab& slab) const noexcept override {
    os::unmap_guarded(slab.range);
    slab.open_file->close();
  }

 private:
  void fill(Slab& slab, const Order& order, const os::System& system) const override {
    slab.open_file = std::make_shared<SlabFile>(order.bytes);
    // With no file it is anonymous shared memory, and only the node's counter checks its release.
    const os::File* file = slab.open_file->file();
    map_resident(slab, order, {.method = os::Population::Method::shared_huge, .file = file},
                 order.fork, system);
    Cleanup unmap([&] { discard_remains(slab); });
    if (const auto status = file != nullptr ? file->status() : std::nullopt) {
      slab.file = status->id;
    } else {
      identify_mapping(slab, system);
    }
    register_memory(slab, slab.range, order.blocking, system);
    slab.open_file->keep_if_spare(!slab.pin_was_counted);
    unmap.cancel();
  }
};

constexpr SharedHugePages kSharedHugePages;

}  // namespace

const Kind& shared_huge_pages() { return kSharedHugePages; }

}  // namespace pinledger::backing
