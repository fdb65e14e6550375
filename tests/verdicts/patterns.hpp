#pragma once

#include "verdicts/habits.hpp"

namespace pinledger::test {

/// The line that leaks, in the patterns that have one.
inline constexpr unsigned kLeakingLine = 1;

struct Pattern {
  std::string name;
  std::vector<Habit> habits;
  double length = 0;  ///< of a run
  /// In a healthy pattern, when its first cycle is over. No problem may be reported after that.
  double settled = 0;
};

/// Every block count is multiplied by `rate`. An ordinary block has `bytes`.
std::vector<Pattern> healthy_patterns(double rate, std::size_t bytes);
std::vector<Pattern> leaking_patterns(double rate, std::size_t bytes);

}  // namespace pinledger::test
