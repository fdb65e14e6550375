#pragma once

#include <map>
#include <unordered_map>

#include "profile/suspect.hpp"

namespace pinledger::profile {

/// Decides which of a pool's sites leak. docs/leaks.md gives the rules. Not thread-safe.
///
/// Each stack is judged by itself, over all its tags. Each size band is judged too, from exact
/// figures. That finds a leak which has too few samples, or is spread over very many stacks.
class LeakJudge {
 public:
  LeakJudge(Millis leak_age, Millis epoch_length)
      : leak_age_(leak_age), epoch_length_(epoch_length) {}

  /// Call it about once in each kLookInterval, with the cohorts of the tags that are not
  /// long-lived, oldest first. `now` is on the pool's AgeClock. `read_room` is called only while
  /// something grows. Throws std::bad_alloc.
  void observe(std::span<const Cohort> cohorts, Millis now, std::uint64_t unix_ms,
               const Look::ReadRoom& read_room);

  /// Those that are leaking, then those that are growing, and then those that are over. Largest
  /// first within each.
  [[nodiscard]] const std::vector<Leak>& leaks() const { return leaks_; }

 private:
  struct StackRecord {
    Suspect suspect;
    bool has_repeated = false;   ///< it has had blocks of different ages, or more than were sampled
    bool is_well_known = false;  ///< it has had enough samples for a verdict of its own
  };

  /// Returns the size bands in which a stack is growing, as bits.
  std::uint64_t observe_stacks(std::span<const Cohort> cohorts, Look& look);
  void observe_size_bands(std::span<const Cohort> cohorts, std::uint64_t explained, Look& look);
  void pass_verdicts(Look& look);

  Millis leak_age_;
  Millis epoch_length_;
  std::unordered_map<std::uint64_t, StackRecord> stacks_;  // by StackTable::Origin::stack_id
  std::map<unsigned, Suspect> size_bands_;
  std::vector<Leak> leaks_;
};

}  // namespace pinledger::profile
