#pragma once

#include <condition_variable>

#include "pool/releaser.hpp"
#include "slabs/slab_size.hpp"

namespace pinledger::detail {

using driver::Blocking;

/// What a try for memory came to: it is done, it fell short, or neither, and is worth repeating.
struct Outcome {
  bool done = false;
  void* block = nullptr;
  std::optional<slabs::Shortage> shortage{};  // NOLINT(readability-redundant-member-init)
};

/// Sizes and pins new slabs. Thread-safe. Its calls throw driver::OwnerWasReset, or Error for all
/// but a shortage.
class Grower {
 public:
  Grower(const Options& options, const os::System& system, slabs::Budget& budget,
         Inventory& inventory, Releaser& releaser, Bookkeeper& books)
      : options_(options),
        procfs_(system.procfs),
        budget_(budget),
        inventory_(inventory),
        releaser_(releaser),
        books_(books) {}

  /// Adds a slab of `backing` for a request that the heap could not serve.
  Outcome grow(const Generation& generation, Backing backing, const heap::Request& request,
               Blocking blocking);

  /// Adds one slab with room for `cut`, which only trim() or a shortage releases.
  Outcome reserve(const Generation& generation, Backing backing, heap::Cut cut);

  /// Treats the slabs that exist as if reserve() had made them.
  void keep_present_slabs();

  /// Pins the program's own memory. With `pageable` it only goes on the books.
  Outcome borrow(const Generation& generation, Backing backing, Range bytes, heap::Stamp stamp);

 private:
  struct Order {
    const Generation& generation;
    Backing backing = Backing::pageable;
    slabs::Budget::Need need;
    const heap::Request* first = nullptr;
    Blocking blocking = Blocking::allowed;
    bool asked_for = false;
    Range borrowed{};     // NOLINT(readability-redundant-member-init)
    heap::Stamp stamp{};  // NOLINT(readability-redundant-member-init)
  };

  [[nodiscard]] slabs::PoolShape shape(Blocking blocking);
  [[nodiscard]] std::size_t least_slab_for(heap::Cut cut, Backing backing) const;
  bool wait_for_pins_in_flight(std::unique_lock<std::mutex>& lock, const unsigned& count);
  Outcome fill(const Order& order);
  backing::Slab make(const Order& order, std::size_t bytes);
  Outcome admit(const Order& order, Inventory::Holdings& made);

  const Options& options_;
  os::Procfs procfs_;
  slabs::Budget& budget_;
  Inventory& inventory_;
  Releaser& releaser_;
  Bookkeeper& books_;
  std::atomic<bool> slabs_misaligned_{false};

  std::mutex mutex_;
  slabs::SlabSizer sizer_;
  std::condition_variable pin_ended_;
  unsigned pinning_ = 0;           // threads that have taken from the budget for a slab
  unsigned shared_in_flight_ = 0;  // threads after a slab with room for other threads' blocks
  std::uint64_t pins_ended_ = 0;
};

}  // namespace pinledger::detail
