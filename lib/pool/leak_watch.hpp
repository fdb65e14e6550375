#pragma once

#include "os/memory_limits.hpp"
#include "pool/census.hpp"
#include "profile/leak_judge.hpp"

namespace pinledger::detail {

/// Shows a pool's blocks to the judge about once a second, and puts its verdicts in the books. Not
/// thread-safe.
class LeakWatch {
 public:
  LeakWatch(const Options& options, const os::System& system, const profile::AgeClock& clock)
      : options_(options),
        clock_(clock),
        limits_(system),
        judge_(options.leak_age, clock.epoch_length()) {}

  [[nodiscard]] bool wants_a_look() const { return clock_.now() >= next_look_; }
  /// `count` must have its cohorts. Throws std::bad_alloc, as enter_verdicts does.
  void look_at(const Census::Count& count);
  void enter_verdicts(ledger::Books& books) const;

 private:
  std::optional<profile::RoomLeft> read_room(const ledger::Books& books);

  const Options& options_;
  const profile::AgeClock& clock_;
  os::MemoryLimits limits_;
  profile::LeakJudge judge_;
  profile::Millis next_look_{};
};

}  // namespace pinledger::detail
