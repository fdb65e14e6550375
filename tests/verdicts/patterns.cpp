#include "verdicts/patterns.hpp"

#include <numbers>

namespace pinledger::test {
namespace {

constexpr unsigned kOther = 2;

std::size_t whole(double count) { return static_cast<std::size_t>(std::ceil(count)); }

Fate after(double life) {
  return [=](SimulatedPool& /*pool*/, double now) { return now + life; };
}

template <class Distribution>
Fate after_random(Distribution life, double kept_share = 0) {
  return [=](SimulatedPool& pool, double now) mutable {
    return pool.chance() < kept_share ? kForever : now + life(pool.random());
  };
}

Fate at_once_but(double kept_share) {
  return
      [=](SimulatedPool& pool, double now) { return pool.chance() < kept_share ? kForever : now; };
}

Habit weights(unsigned line, double blocks, std::size_t bytes, double from, double until) {
  return keeping({line, blocks / (until - from), bytes, true, 0, 1, 1, from, until});
}

Habit one_buffer(unsigned line, std::size_t bytes, double when) {
  return keeping({.line = line,
                  .per_second = 0.5,
                  .bytes = bytes,
                  .is_even = true,
                  .from = when,
                  .until = when + 1});
}

Habit noisy_cache(unsigned line, double rate, std::size_t bytes) {
  return caching({.line = line, .per_second = 100 * rate, .bytes = bytes, .size_spread = 0.6},
                 whole(240 * rate), 20000, 0, Eviction::at_random);
}

std::vector<Habit> lines_that_each_allocate_once(unsigned count, std::size_t bytes, double apart) {
  std::vector<Habit> habits;
  habits.reserve(count);
  for (unsigned line = 0; line < count; ++line)
    habits.push_back(one_buffer(kOther + line, bytes, apart * line));
  return habits;
}

std::vector<Habit> operator+(std::vector<Habit> habits, Habit another) {
  habits.push_back(std::move(another));
  return habits;
}

/// The flow is added once more every 10 s.
std::vector<Habit> traffic_in_steps(Flow flow, unsigned steps, const Fate& fate) {
  std::vector<Habit> habits;
  habits.reserve(steps);
  for (; habits.size() < steps; flow.from += 10) habits.push_back(living(flow, fate));
  return habits;
}

auto random_backlog(double most) {
  return [=, length = most / 2](SimulatedPool& pool, double /*now*/) mutable {
    return length = std::clamp(length + (pool.chance() - 0.5) * most / 8, 0.0, most);
  };
}

}  // namespace

std::vector<Pattern> healthy_patterns(double rate, std::size_t bytes) {
  const Flow flow{kOther, 30 * rate, bytes};
  const Flow varied{.line = kOther, .per_second = 30 * rate, .bytes = bytes, .size_spread = 1};
  const Flow fast{kOther, 100 * rate, bytes};
  const auto swelling = [=](SimulatedPool& /*pool*/, double now) {
    return 200 * rate * (1 - std::cos(2 * std::numbers::pi * now / 20));
  };
  const auto stalling = [=](SimulatedPool& /*pool*/, double now) {
    return rate * (10 + 30 * std::max(std::fmod(now, 45) - 28, 0.0));
  };
  const auto raised_once = [=](SimulatedPool& /*pool*/, double now) {
    return rate * (now < 40 ? 100 : 300);
  };
  using std::exponential_distribution;
  return {
      {"epochs", {in_epochs(flow, 12)}, 90, 12},
      {"epochs of varied lengths and sizes", {in_epochs(varied, 12, 2)}, 150, 12},
      {"rare epochs",
       {in_epochs({.line = kOther,
                   .per_second = 30 * rate,
                   .bytes = bytes,
                   .period = 50,
                   .active_share = 0.3},
                  50)},
       170,
       50},
      {"epochs just under a second", {in_epochs(fast, 0.98)}, 90, 1},
      {"epochs on three lines",
       {in_epochs(flow, 11), in_epochs({kOther + 1, 20 * rate, bytes}, 17),
        in_epochs({kOther + 2, 10 * rate, bytes}, 29)},
       150,
       29},
      {"lazy buffers",
       {one_buffer(kOther, 128 * bytes, 1), one_buffer(kOther, bytes / 8, 13),
        one_buffer(kOther, bytes / 8, 27), one_buffer(kOther, bytes / 8, 40)},
       60,
       0},
      {"lazy buffers on 40 lines", lines_that_each_allocate_once(40, bytes, 1.3), 60, 0},
      {"a queue that swells and shrinks", {queueing(fast, swelling)}, 120, 20},
      {"a queue with a random backlog", {queueing(fast, random_backlog(400 * rate))}, 120, 20},
      {"a queue that fills up and stays full",
       {queueing(flow, [=](SimulatedPool& /*pool*/, double /*now*/) { return 400 * rate; })},
       90,
       15},
      {"weights", {weights(kOther, 200 * rate, 8 * bytes, 0, 5)}, 50, 5},
      {"weights that load slowly", {weights(kOther, 600 * rate, 8 * bytes, 0, 30)}, 80, 30},
      {"weights, and batches from the same line",
       {weights(kOther, 200 * rate, 8 * bytes, 0, 5), living(flow, after(0.3))},
       80,
       5},
      {"two models, loaded far apart",
       {weights(kOther, 200 * rate, bytes, 0, 4), weights(kOther, 200 * rate, bytes, 30, 34)},
       80,
       34},
      {"a block that is replaced",
       {living({kOther, 1.0 / 7, 512 * bytes, true}, after(7.2))},
       90,
       0},
      {"a cache with random eviction", {noisy_cache(kOther, rate, bytes)}, 120, 3},
      {"a cache that fills slowly",
       {caching(varied, whole(900 * rate), 50000, 0, Eviction::at_random)},
       120,
       34},
      {"a cache with hot keys",
       {caching(fast, whole(300 * rate), 20000, 1, Eviction::least_recently_used)},
       150,
       8},
      {"a cache of all its keys",
       {caching(fast, SIZE_MAX, whole(500 * rate), 0, Eviction::at_random)},
       90,
       25},
      {"requests of random lengths",
       {living(varied, after_random(exponential_distribution(0.25)))},
       150,
       12},
      {"requests with a long tail",
       {living(flow, after_random(std::lognormal_distribution(0.0, 1.2)))},
       150,
       12},
      {"few and long requests",
       {living({kOther, rate, bytes}, after_random(exponential_distribution(0.1)))},
       200,
       30},
      {"a busy line with a steady backlog",
       {living({kOther, 3000 * rate, bytes}, after_random(exponential_distribution(2.0)))},
       60,
       2},
      {"blocks that expire", {living(varied, after(25))}, 130, 26},
      {"sessions, of which a tenth are long",
       {living(flow, after(0.1)), living({kOther, 3 * rate, bytes}, after(20))},
       110,
       21},
      {"checkpoints that are written slowly",
       {living({.line = kOther,
                .per_second = 20 * rate,
                .bytes = 8 * bytes,
                .period = 25,
                .active_share = 0.25},
               after(15))},
       130,
       22},
      {"traffic that rises in steps", traffic_in_steps(flow, 6, after(2)), 120, 52},
      {"a buffer for each shape",
       {caching(flow, SIZE_MAX, whole(40 * rate), 1, Eviction::at_random)},
       100,
       25},
      {"epochs and a queue on one line", {in_epochs(flow, 14), queueing(fast, swelling)}, 150, 20},
      {"short epochs inside long ones",
       {in_epochs(flow, 4), in_epochs({kOther, 5 * rate, bytes}, 30)},
       160,
       30},
      {"a consumer that stalls now and then", {queueing(flow, stalling)}, 180, 45},
      {"a queue whose limit is raised once", {queueing(flow, raised_once)}, 120, 47},
      {"day and night",
       {living(flow, after_random(exponential_distribution(0.7))),
        living({.line = kOther,
                .per_second = 90 * rate,
                .bytes = bytes,
                .period = 60,
                .active_share = 0.5},
               after_random(exponential_distribution(0.7)))},
       200,
       5},
      {"rising traffic of random lengths",
       traffic_in_steps(varied, 9, after_random(exponential_distribution(1.0))), 130, 5},
      {"few blocks of very varied sizes and lives",
       {living({.line = kOther, .per_second = 2 * rate, .bytes = bytes, .size_spread = 1.5},
               after_random(std::uniform_real_distribution(0.0, 20.0)))},
       160,
       20},
  };
}

std::vector<Pattern> leaking_patterns(double rate, std::size_t bytes) {
  const auto leak = [&](double per_second) {
    return keeping({kLeakingLine, per_second * rate, bytes});
  };
  const Flow batches{kLeakingLine, 50 * rate, bytes};
  using std::exponential_distribution;
  return {
      {"a steady leak", {leak(3)}, 54},
      {"beside a block that is replaced",
       {leak(10), living({kOther, 1.0 / 7, 512 * bytes, true}, after(7.2))},
       54},
      {"beside epochs", {leak(6), in_epochs({kOther, 30 * rate, bytes}, 8)}, 54},
      {"beside a noisy cache", {leak(1), noisy_cache(kOther, rate, bytes)}, 54},
      {"beside weights",
       {keeping({kLeakingLine, 0.25 * std::max(rate, 1.0), bytes, true}),
        weights(kOther, 64, 32 * bytes, 0, 5)},
       54},
      {"of tiny blocks", {keeping({kLeakingLine, 200 * rate, 64})}, 54},
      {"of tiny blocks beside a busy line",
       {keeping({kLeakingLine, 2 * rate, 64}), living({kOther, 20000 * rate, 64}, after(0))},
       54},
      {"into 1,000 tags",
       {keeping({.line = kLeakingLine, .per_second = 5 * rate, .bytes = bytes, .tags = 1000})},
       54},
      {"through 500 stacks",
       {keeping({.line = kLeakingLine, .per_second = 10 * rate, .bytes = bytes, .stacks = 500})},
       70},
      {"among 130 larger sites", lines_that_each_allocate_once(130, 256 * bytes, 0.01) + leak(1),
       54},
      {"of very varied sizes",
       {keeping(
           {.line = kLeakingLine, .per_second = 3 * rate, .bytes = bytes, .size_spread = 1.5})},
       54},
      {"that begins late",
       {keeping({.line = kLeakingLine, .per_second = 3 * rate, .bytes = bytes, .from = 60}),
        living(batches, after(0.2))},
       110},
      {"in bursts",
       {keeping({.line = kLeakingLine,
                 .per_second = 40 * rate,
                 .bytes = bytes,
                 .period = 7,
                 .active_share = 0.1})},
       70},
      {"with pauses",
       {keeping({.line = kLeakingLine,
                 .per_second = 5 * rate,
                 .bytes = bytes,
                 .period = 15,
                 .active_share = 0.7})},
       70},
      {"of one batch in fifty",
       {living(batches, after_random(std::uniform_real_distribution(0.05, 0.4), 0.02))},
       54},
      {"of one in 1,000 on a busy line",
       {living({kLeakingLine, 5000 * rate, bytes}, at_once_but(0.001))},
       70},
      {"after weights from the same line",
       {weights(kLeakingLine, 64, 32 * bytes, 0, 5), leak(2)},
       54},
      {"under a cache of the same line",
       {leak(2), living(batches, after_random(exponential_distribution(1.0)))},
       70},
      {"of a tenth of each epoch", {in_epochs(batches, 8, 1, 0.1)}, 70},
      {"of which a few are freed late",
       {leak(5),
        living({kLeakingLine, 0.3 * rate, bytes}, after_random(exponential_distribution(0.05)))},
       70},
      {"a backlog that keeps growing",
       {queueing(batches, [=](SimulatedPool& /*pool*/, double now) { return 10 * rate * now; })},
       54},
      {"that gets faster", traffic_in_steps({kLeakingLine, 0.5 * rate, bytes}, 6, after(kForever)),
       60},
      {"of one block in each epoch",
       {keeping({kLeakingLine, 0.2, bytes, true}), in_epochs({kLeakingLine, 30 * rate, bytes}, 5)},
       110},
      {"under blocks of the same line that expire", {leak(2), living(batches, after(10))}, 90},
      {"beside a cache that fills",
       {leak(1),
        caching({kOther, 30 * rate, 4 * bytes}, whole(700 * rate), 50000, 0, Eviction::at_random)},
       70},
      {"of small blocks among its line's large ones",
       {keeping({kLeakingLine, 2 * rate, bytes / 16}),
        living(batches, after_random(exponential_distribution(2.0)))},
       70},
      {"a backlog that begins to grow late",
       {queueing(batches, [=](SimulatedPool& /*pool*/,
                              double now) { return rate * (100 + 10 * std::max(now - 40, 0.0)); })},
       120},
      {"a backlog that grows slowly",
       {queueing(batches, [=](SimulatedPool& /*pool*/, double now) { return 2 * rate * now; })},
       120},
      {"a backlog that grows in waves",
       {queueing(batches, [=](SimulatedPool& /*pool*/,
                              double now) { return rate * (10 * now + 40 * std::sin(now / 2)); })},
       120},
      {"while the traffic of its line rises",
       traffic_in_steps(batches, 6, after_random(exponential_distribution(2.0), 0.02)), 70},
      {"of a twentieth of what should expire",
       {living(batches, after_random(std::uniform_real_distribution(7.0, 8.0), 0.05))},
       70},
  };
}

}  // namespace pinledger::test
