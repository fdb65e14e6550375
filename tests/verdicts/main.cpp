// verdict_bench [SEEDS [FIRST_SEED [PART_OF_A_NAME]]] runs made-up lifetimes past the real sampler
// and judge. It fails unless 98% of the leaks are named, and under 1% of the healthy runs are.
#include <algorithm>
#include <cstdio>

#include "verdicts/patterns.hpp"

namespace pinledger::test {
namespace {

using Stage = profile::Verdict::Stage;
using Patterns = std::vector<Pattern> (*)(double, std::size_t);

/// What a seed chooses.
struct Setting {
  explicit Setting(std::uint64_t seed) {
    using namespace std::chrono_literals;
    constexpr std::array kRates{1.0, 0.5, 3.0};
    constexpr std::array kSizes{32_KiB, 512_KiB, 1_KiB, 32_KiB, 4_MiB};
    // At 40 times the length, the default leak_age is that of 15 s in the pattern's own time.
    constexpr std::array<std::pair<double, profile::Millis>, 3> kScales{
        {{1, 3s}, {4, 12s}, {40, 10min}}};
    rate = kRates.at(seed % kRates.size());
    bytes = kSizes.at(seed % kSizes.size());
    std::tie(stretch, options.leak_age) = kScales.at(seed % 8 == 7 ? 2 : seed % 4 == 1 ? 1 : 0);
  }

  double rate;
  std::size_t bytes;
  double stretch = 1;
  Options options;
};

/// Calls `look` after each second.
void run(Pattern& pattern, const Setting& setting, std::uint64_t seed,
         const std::function<void(const SimulatedPool&)>& look) {
  SimulatedPool pool(setting.options, seed);
  const int steps_a_second = setting.stretch > 4 ? 2 : 10;
  const double step = 1.0 / steps_a_second;
  // The looks fall at any point of the program's cycles.
  const double start = pool.chance();
  pool.advance(start);
  for (int steps = 0; steps * step < pattern.length * setting.stretch; ++steps) {
    for (Habit& habit : pattern.habits)
      habit(pool, steps * step / setting.stretch, step / setting.stretch);
    pool.advance(step);
    if (steps % steps_a_second == 0) look(pool);
  }
}

const profile::Leak* worst_problem(const SimulatedPool& pool) {
  const auto& leaks = pool.leaks();
  return !leaks.empty() && leaks.front().verdict.stage == Stage::leaking ? &leaks.front() : nullptr;
}

/// Absent if the verdict was wrong. Otherwise the pattern's time until it was right for good.
using Outcome = std::optional<double>;

Outcome run_healthy(Pattern& pattern, const Setting& setting, std::uint64_t seed) {
  double last_problem = 0;
  run(pattern, setting, seed, [&](const SimulatedPool& pool) {
    if (worst_problem(pool) != nullptr) last_problem = pool.now();
  });
  // It takes a few looks to see that a growth has stopped.
  constexpr double kTimeToTakeBack = 4;
  const double late = last_problem - pattern.settled * setting.stretch;
  const double allowed =
      pattern.settled > 0 ? kTimeToTakeBack + 0.05 * pattern.settled * setting.stretch : 0;
  return late <= allowed ? Outcome(last_problem / setting.stretch) : std::nullopt;
}

/// Its line must be the first problem in nine of ten looks of the run's last quarter.
Outcome run_leaking(Pattern& pattern, const Setting& setting, std::uint64_t seed) {
  Outcome first_named;
  int late_looks = 0;
  int late_misses = 0;
  run(pattern, setting, seed, [&](const SimulatedPool& pool) {
    const profile::Leak* worst = worst_problem(pool);
    const bool is_named = worst != nullptr && SimulatedPool::line_of(*worst) == kLeakingLine;
    const double time = pool.now() / setting.stretch;
    if (is_named && !first_named) first_named = time;
    if (time < 0.75 * pattern.length) return;
    ++late_looks;
    late_misses += is_named ? 0 : 1;
  });
  return 10 * late_misses <= late_looks ? first_named : std::nullopt;
}

struct Plan {
  std::uint64_t seeds = 120;
  std::uint64_t first_seed = 0;
  std::string filter;
};

/// Prints a row for each pattern, and returns the share of wrong runs.
double run_all(const Plan& plan, Patterns patterns, decltype(&run_healthy) run_one) {
  const std::vector<Pattern> names = patterns(1, 1);
  std::vector<std::vector<double>> times(names.size());
  std::vector<std::string> wrong_seeds(names.size());
  std::uint64_t runs = 0;
  std::uint64_t wrong = 0;
  for (std::uint64_t seed = plan.first_seed; seed < plan.first_seed + plan.seeds; ++seed) {
    const Setting setting(seed);
    std::vector<Pattern> all = patterns(setting.rate, setting.bytes);
    for (std::size_t index = 0; index < all.size(); ++index) {
      if (all[index].name.find(plan.filter) == std::string::npos) continue;
      ++runs;
      if (const Outcome outcome = run_one(all[index], setting, seed * 1000 + index)) {
        times[index].push_back(*outcome);
      } else {
        ++wrong;
        if (wrong_seeds[index].size() < 40) wrong_seeds[index] += " " + std::to_string(seed);
      }
    }
  }
  for (std::size_t index = 0; index < names.size(); ++index) {
    std::vector<double>& right = times[index];
    if (right.empty() && wrong_seeds[index].empty()) continue;
    std::ranges::sort(right);
    std::printf("%-44s %5lu %8.0f  %s\n", names[index].name.c_str(), plan.seeds - right.size(),
                right.empty() ? NAN : right[right.size() / 2], wrong_seeds[index].c_str());
  }
  std::printf("%lu of %lu runs were wrong.\n\n", wrong, runs);
  return static_cast<double>(wrong) / static_cast<double>(std::max<std::uint64_t>(runs, 1));
}

}  // namespace
}  // namespace pinledger::test

int main(int argc, char** argv) try {
  using namespace pinledger::test;
  Plan plan;
  if (argc > 1) plan.seeds = std::stoull(argv[1]);
  if (argc > 2) plan.first_seed = std::stoull(argv[2]);
  if (argc > 3) plan.filter = argv[3];
  std::printf("%-44s %5s %8s   %s\n", "HEALTHY", "WRONG", "QUIET AT", "WRONG SEEDS");
  const double accused = run_all(plan, healthy_patterns, run_healthy);
  std::printf("%-44s %5s %8s   %s\n", "LEAK", "WRONG", "NAMED AT", "WRONG SEEDS");
  const double missed = run_all(plan, leaking_patterns, run_leaking);
  return accused < 0.01 && missed <= 0.02 ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("Usage: verdict_bench [SEEDS [FIRST_SEED [PART_OF_A_NAME]]] (%s)\n", error.what());
  return 2;
}
