#pragma once

#include <functional>

#include "base/settings.hpp"
#include "driver/idle_probe.hpp"
#include "slabs/generations.hpp"
#include "slabs/reservation.hpp"

namespace pinledger::slabs {

/// Called, with no lock of the table held, when slabs have been added or removed. It must not
/// throw.
using OnChange = std::function<void()>;

/// Chooses empty slabs, and releases them. Thread-safe. What unpins throws Error(DRIVER_ERROR or
/// EXITING) if the driver can't be called.
class Releaser {
 public:
  Releaser(const Settings& settings, const os::System& system, SlabTable& table,
           const Generations& generations, const OnChange& on_change)
      : settings_(settings),
        system_(system),
        table_(table),
        generations_(generations),
        on_change_(on_change) {}

  // Each of these returns the bytes that the kernel got back.

  /// Until at most `keep_bytes` of empty slabs are left.
  std::size_t trim(std::size_t keep_bytes);

  /// All that no reservation counts on.
  std::size_t trim_unreserved();

  /// Those of `slabs` that are still spare, before a slab of `incoming_bytes` is pinned.
  std::size_t release_for_growth(std::span<const Range> slabs, std::size_t incoming_bytes);

  /// As much as would cure the shortage. Nothing, if even all would not.
  std::size_t release_for(const Shortage& shortage);

  /// Those that have been empty for `release_after`. For one thread only.
  std::size_t release_idle(heap::Heap& heap);

  /// At the pool's end: also those that a child has inherited.
  std::size_t release_all();

  /// From now on, only a trim or a shortage takes the pool below the size of the reservation, or
  /// releases the slabs that it mostly fills.
  void keep(const Reservation& reservation);

  /// False unless the range is pinned.
  bool unpin_borrowed(SlabId id);

 private:
  struct Choice {
    std::function<bool(const SlabInfo&)> eligible;
    /// How much of the eligible empty slabs may stay, given how much there is.
    std::function<std::size_t(std::size_t empty_bytes)> keep;
    /// The slabs that stay, empty or not, must add up to this.
    std::size_t floor = 0;
    /// If set, a slab whose release waits for the GPU goes only if that is idle within this time.
    std::optional<driver::IdleWait> idle_wait{};  // NOLINT(readability-redundant-member-init)
    bool even_if_inherited = false;
  };

  [[nodiscard]] std::optional<driver::IdleWait> unless_waiting_is_allowed(
      driver::IdleWait wait) const;
  [[nodiscard]] std::vector<SlabInfo> choose(const Choice& choice) const;
  [[nodiscard]] std::unique_lock<std::mutex> wait_for_turn();
  std::size_t release_chosen(const Choice& choice);
  std::size_t release_past_floor(const Choice& choice);
  std::size_t release(const SlabInfo& slab);

  const Settings& settings_;
  const os::System& system_;
  SlabTable& table_;
  const Generations& generations_;
  const OnChange& on_change_;

  std::mutex releasing_;  // one release at a time, so that the first loss stops the next
  std::atomic<std::size_t> floor_{0};
  std::atomic<bool> warned_{false};
  std::map<Address, os::Clock::time_point> empty_since_;  // release_idle's
};

}  // namespace pinledger::slabs
