#pragma once

#include "os/memory_limits.hpp"
#include "profile/leak_judge.hpp"
#include "watch/pin_book.hpp"

namespace pinledger::watch {

/// Gives a watched program's pins the verdict that a pool gives its blocks.
class PinJudge {
 public:
  PinJudge(profile::Millis leak_age, os::System system)
      : system_(std::move(system)),
        clock_(leak_age, system_),
        limits_(system_),
        judge_(leak_age, clock_.epoch_length()) {}

  /// The birth time of a new pin. Thread-safe.
  std::uint32_t epoch();

  /// Call it each second, from one thread, with all that is pinned. Throws std::bad_alloc.
  const std::vector<profile::Leak>& look_at(std::span<const PinBook::Pin> pins);

 private:
  std::optional<profile::RoomLeft> read_room();

  os::System system_;
  profile::AgeClock clock_;
  os::MemoryLimits limits_;
  profile::LeakJudge judge_;
};

}  // namespace pinledger::watch
