#pragma once

#include <condition_variable>

#include "slabs/releaser.hpp"
#include "slabs/slab_size.hpp"

namespace pinledger::slabs {

/// What a try for memory came to: it is done, it fell short, or neither, and is worth repeating.
struct Outcome {
  bool done = false;
  void* block = nullptr;
  std::optional<Shortage> shortage{};  // NOLINT(readability-redundant-member-init)
  std::size_t released_bytes = 0;      ///< of empty slabs, on the way
};

/// Sizes and pins new slabs. Thread-safe. Its calls throw driver::OwnerWasReset, or Error for all
/// but a shortage.
class Grower {
 public:
  Grower(const Options& options, const os::System& system, Budget& budget, SlabTable& table,
         Releaser& releaser, const OnChange& on_change)
      : options_(options),
        system_(system),
        budget_(budget),
        table_(table),
        releaser_(releaser),
        on_change_(on_change) {}

  /// Adds a slab of `kind` for a request that the heap could not serve, or lets it use an empty
  /// one.
  Outcome grow(const Generation& generation, const backing::Kind& kind,
               const heap::Request& request, driver::Blocking blocking);

  /// Adds a slab for this thread alone, if the budget and the driver allow it.
  void grow_for_thread(const Generation& generation, std::size_t bytes);

  /// After a trim, how the pool grew before says little about what comes next.
  void start_afresh(const Generation& generation);

  /// Done if the heap has room for the reservation. Otherwise it adds one slab towards that.
  Outcome reserve(const Generation& generation, const backing::Kind& kind,
                  const Reservation& reservation);

  /// Pins the program's own memory. If `kind` does not pin, the memory only goes on the books.
  Outcome borrow(const Generation& generation, const backing::Kind& kind, Range bytes,
                 heap::Stamp stamp, const backing::RegionPin* region);

 private:
  struct Order {
    const Generation& generation;
    const backing::Kind& kind;
    Budget::Need need;
    const heap::Request* first = nullptr;
    driver::Blocking blocking = driver::Blocking::allowed;
    std::span<const Range> release{};  // NOLINT(readability-redundant-member-init)
    bool reserved_ahead = false;
    Range borrowed{};     // NOLINT(readability-redundant-member-init)
    heap::Stamp stamp{};  // NOLINT(readability-redundant-member-init)
    const backing::RegionPin* region = nullptr;
  };

  [[nodiscard]] GrowthPlan plan_for(heap::Cut cut, heap::Heap& heap);
  [[nodiscard]] std::size_t least_slab_for(heap::Cut cut, const backing::Kind& kind) const;
  bool wait_for_pins_in_flight(std::unique_lock<std::mutex>& lock, const unsigned& count);
  Outcome fill(const Order& order);
  Outcome pin(const Order& order, Charge charge);

  const Options& options_;
  const os::System& system_;
  Budget& budget_;
  SlabTable& table_;
  Releaser& releaser_;
  const OnChange& on_change_;
  std::atomic<bool> slabs_misaligned_{false};

  std::mutex mutex_;
  SlabSizer sizer_;
  std::condition_variable pin_ended_;
  unsigned pinning_ = 0;           // threads that have taken from the budget for a slab
  unsigned shared_in_flight_ = 0;  // threads after a slab with room for other threads' blocks
  std::uint64_t pins_ended_ = 0;
};

}  // namespace pinledger::slabs
