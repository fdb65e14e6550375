#pragma once

#include <map>

#include "ledger/watch_tags.hpp"

namespace pinledger::watch {

using Stack = std::shared_ptr<const profile::Stack>;

/// Every pin that a program has made and not undone, and the faults seen so far. Not thread-safe.
class PinBook {
 public:
  struct Pin {
    ledger::WatchTag tag = ledger::WatchTag::allocated;
    Range range;
    const void* context = nullptr;
    Stack stack;
    std::uint32_t epoch = 0;  ///< of its birth
  };

  void add(Pin pin);
  /// Adds to the sums alone, as for something that has happened.
  void count(const Pin& pin);
  std::optional<Pin> take(Address begin);
  /// The driver has freed what take() returned.
  void note_free(const Pin& pin, const void* context, const Stack& stack);
  void end_context(const void* context);
  /// Looks for registered memory that has been unmapped.
  void check_registrations();

  // Memory from cuMemCreate lasts until its handle is released and its last mapping has gone.
  void create(std::uint64_t handle, const Pin& pin);
  void retain(std::uint64_t handle);
  void release(std::uint64_t handle);
  void map(Address begin, std::uint64_t handle);
  void unmap(Range range);

  [[nodiscard]] std::vector<Pin> live_pins() const;
  /// With `more_sites` among its own.
  [[nodiscard]] ledger::Books books(std::vector<profile::Site> more_sites) const;
  /// Rises whenever books() changes.
  [[nodiscard]] std::uint64_t revision() const { return revision_; }

 private:
  struct Sum {
    std::uint64_t bytes = 0;
    std::uint64_t calls = 0;
  };
  void uncount(const Pin& pin);
  void check(Pin& pin);
  void drop(const std::shared_ptr<Pin>& reference);

  std::map<Address, Pin> pins_;
  std::multimap<std::uint64_t, std::shared_ptr<Pin>> handles_;
  std::map<Address, std::shared_ptr<Pin>> mappings_;
  std::map<std::pair<ledger::WatchTag, Stack>, Sum> sums_;
  std::uint64_t revision_ = 0;
};

}  // namespace pinledger::watch
