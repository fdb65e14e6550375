// Ways in which one line of a program allocates and frees.
#pragma once

#include <functional>

#include "verdicts/simulated_pool.hpp"

namespace pinledger::test {

/// Does its work of the next `step` seconds. All times here are in the pattern's own seconds, which
/// a run may stretch.
using Habit = std::function<void(SimulatedPool& pool, double now, double step)>;

/// Where blocks come from, how often, and how large they are.
struct Flow {
  unsigned line = 0;
  double per_second = 0;
  std::size_t bytes = 0;
  bool is_even = false;    ///< or else at random times
  double size_spread = 0;  ///< the standard deviation of a size's logarithm
  unsigned stacks = 1;
  unsigned tags = 1;
  double from = 0;
  double until = 1e18;
  /// If not 0, blocks come only in the first `active_share` of each period.
  double period = 0;
  double active_share = 1;
};

/// Gives the time at which a block that is made now is freed.
using Fate = std::function<double(SimulatedPool& pool, double now)>;
inline constexpr double kForever = 1e18;

Habit living(Flow flow, Fate fate);
Habit keeping(Flow flow);
/// Frees all but a share of them at the end of each epoch. Lengths vary by up to that factor.
Habit in_epochs(Flow flow, double length, double variation = 1, double kept_share = 0);
/// Frees the oldest, so that the backlog follows `length`.
Habit queueing(Flow flow, std::function<double(SimulatedPool& pool, double now)> length);

enum class Eviction { at_random, least_recently_used };
/// The flow is that of its requests. Keys are drawn by Zipf's law, or evenly if `skew` is 0.
Habit caching(Flow flow, std::size_t capacity, std::size_t keys, double skew, Eviction eviction);

}  // namespace pinledger::test
