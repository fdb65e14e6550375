#pragma once

#include <list>
#include <mutex>

#include "slabs/slab_table.hpp"

namespace pinledger::slabs {

/// Gives a pool its owner when memory is first needed, and another after each reset. Thread-safe.
class Generations {
 public:
  Generations(const Options& options, const os::System& system, SlabTable& table)
      : options_(options), system_(system), table_(table) {}

  /// The generation to allocate from, or null if obtain() is needed. No lock.
  [[nodiscard]] const Generation* current() const noexcept {
    const Generation* generation = newest();
    if (generation == nullptr || generation->ended.load(std::memory_order_relaxed)) [[unlikely]] {
      return nullptr;
    }
    const bool was_reset =
        generation->calls != nullptr && !os::exiting() &&
        generation->context.state(*generation->calls) == driver::ContextState::gone;
    return was_reset ? nullptr : generation;
  }

  /// The latest, even if it has ended. Null before the first.
  [[nodiscard]] const Generation* newest() const noexcept {
    return newest_.load(std::memory_order_acquire);
  }

  /// Throws NO_DRIVER, BAD_OPTION, DRIVER_ERROR, WOULD_WAIT or EXITING.
  const Generation& obtain(driver::Blocking blocking);

  /// Writes off the slabs if the owner has been reset. It makes no new context.
  void notice_reset();

  /// From now on only slabs retain the owner.
  void let_go_of_owner() noexcept;

 private:
  std::shared_ptr<const driver::Owner> acquire_owner(driver::Blocking blocking);
  [[nodiscard]] std::optional<int> choose_numa_node(const driver::Owner* owner) const;

  std::atomic<Generation*> newest_{nullptr};
  const Options& options_;
  const os::System& system_;
  SlabTable& table_;

  std::mutex mutex_;  // held across driver calls, so no free takes it
  std::list<Generation> all_;
  std::shared_ptr<const driver::Owner> owner_;
};

}  // namespace pinledger::slabs
