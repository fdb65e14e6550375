#pragma once

#include <functional>
#include <memory>

#include "pool/bookkeeper.hpp"

namespace pinledger::detail {

using driver::Blocking;

/// Leads from a request that the heap can't serve to memory, or to an error. It tries each cure for
/// a shortage in turn, the cheapest first. Thread-safe.
class MemoryFinder {
 public:
  MemoryFinder(const Settings& settings, slabs::PoolSlabs& slabs, stream::StreamOrder& streams,
               Census& census, Bookkeeper& books)
      : settings_(settings), slabs_(slabs), streams_(streams), census_(census), books_(books) {}

  // These throw as Pool::allocate does. Their arguments have been checked.

  [[nodiscard]] void* allocate(const heap::Request& request, Blocking blocking);
  void reserve(std::size_t bytes, std::size_t largest_block);
  /// Returns the number of the generation that pinned it.
  std::size_t pin(Range range, heap::Stamp stamp, const backing::RegionPin* region = nullptr);
  /// Gives the pool its owner, and refuses a pin that could never fit.
  void prepare_for_pin(std::size_t bytes, std::uint32_t tag);

  /// Brings back to the heap all that can be had without waiting.
  void tidy();

  void on_pressure(std::function<void(std::size_t)> callback);

 private:
  struct Purpose {
    std::string_view verb;
    std::size_t bytes;
    std::uint32_t tag = 0;
    Blocking blocking = Blocking::allowed;
  };
  using Outcome = slabs::Outcome;
  using Attempt = std::function<Outcome(const slabs::Generation&, const backing::Kind&)>;

  void* find_memory(const Purpose& purpose, std::size_t least_bytes, const Attempt& attempt);
  Outcome relieve(const Purpose& purpose, const Attempt& attempt);
  Outcome fall_back(const slabs::Shortage& shortage, const Attempt& attempt, Blocking blocking);
  Outcome try_until_decided(const Attempt& attempt, Blocking blocking,
                            const backing::Kind* kind = nullptr);
  void* wait_for_pending(heap::Heap& heap, const heap::Request& request);
  Outcome grow_or_mix(const slabs::Generation& generation, const backing::Kind& kind,
                      const heap::Request& request, Blocking blocking);
  void limit_deferred_waits();
  bool settle_deferred_waits();
  bool call_pressure_callback(std::size_t bytes);
  [[noreturn]] void fail(const Purpose& purpose, const slabs::Shortage& shortage);

  const Settings& settings_;
  slabs::PoolSlabs& slabs_;
  stream::StreamOrder& streams_;
  Census& census_;
  Bookkeeper& books_;

  std::mutex callback_mutex_;
  std::shared_ptr<const std::function<void(std::size_t)>> pressure_callback_;
  std::atomic<bool> warned_of_fallback_{false};
  std::atomic<os::Clock::time_point> next_wait_for_pending_;
};

}  // namespace pinledger::detail
