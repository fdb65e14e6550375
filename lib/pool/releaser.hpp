#pragma once

#include <functional>

#include "backing/forked_children.hpp"
#include "pool/bookkeeper.hpp"
#include "pool/generations.hpp"

namespace pinledger::detail {

/// Releases empty slabs, and keeps track of those that the kernel still holds. Thread-safe.
/// What unpins throws Error(DRIVER_ERROR or EXITING) if the driver can't be called.
class Releaser {
 public:
  Releaser(const Options& options, const os::System& system, Inventory& inventory,
           const Generations& generations, Bookkeeper& books)
      : options_(options),
        system_(system),
        procfs_(system.procfs),
        inventory_(inventory),
        generations_(generations),
        books_(books) {}

  // Each of these returns the bytes that the kernel got back.

  /// Until at most `keep_bytes` of empty slabs are left.
  std::size_t trim(std::size_t keep_bytes);

  /// What `max_spare` does not allow, leaving alone what reserve() asked for.
  std::size_t release_excess_spare();

  /// As much as would cure the shortage. Nothing, if even all would not.
  std::size_t release_for(const slabs::Shortage& shortage);

  /// Those that have been empty for `release_after`.
  std::size_t release_idle(heap::Heap& heap);

  /// At the pool's end: also those that a child has inherited.
  std::size_t release_all();

  /// What release_excess_spare() would release in slabs larger than `slab_bytes`.
  [[nodiscard]] std::size_t excess_spare_above(std::size_t slab_bytes);

  /// False if no borrowed range starts there.
  bool unpin_borrowed(Address begin);

  /// Drops the unreleased slabs that the kernel has since let go of. No driver call.
  void recheck_unreleased();

 private:
  using Place = Inventory::Holdings::iterator;
  struct Choice {
    std::function<bool(const Holding&)> eligible;
    std::function<std::size_t(std::size_t empty_bytes)> keep;
    bool even_if_inherited = false;
  };

  struct Candidate {
    std::uint64_t serial;
    std::size_t bytes;
  };
  [[nodiscard]] Choice excess_spare() const;
  [[nodiscard]] std::unique_lock<std::mutex> wait_for_turn();
  std::vector<Candidate> choose(const Choice& choice);
  std::size_t release_chosen(const Choice& choice);
  std::optional<Place> withdraw(std::uint64_t serial, backing::ForkedChildren& children,
                                bool even_if_inherited);
  std::size_t release(Place holding, Holding::Standing on_error);
  Place find(std::uint64_t serial);

  const Options& options_;
  const os::System& system_;
  os::Procfs procfs_;
  Inventory& inventory_;
  const Generations& generations_;
  Bookkeeper& books_;

  // One release at a time, so that the first loss stops the next.
  std::mutex releasing_;
  std::atomic<bool> warned_{false};
};

}  // namespace pinledger::detail
