#pragma once

#include <map>
#include <random>

#include "profile/leak_judge.hpp"
#include "profile/sampler.hpp"

namespace pinledger::test {

/// The real sampler and judge, around blocks that have no memory and a clock that a test moves. All
/// allocations are one thread's, and a line is just a number.
class SimulatedPool {
 public:
  using Block = std::size_t;
  struct Source {
    unsigned line = 0;
    unsigned stack = 0;  ///< tells apart the ways in which a line is reached
    std::uint32_t tag = 0;
  };

  SimulatedPool(const Options& options, std::uint64_t seed);

  Block allocate(Source source, std::size_t bytes);
  void free(Block block);

  /// In seconds. The judge looks once in each second that passes.
  void advance(double seconds);
  [[nodiscard]] double now() const { return now_; }
  [[nodiscard]] const std::vector<profile::Leak>& leaks() const { return judge_.leaks(); }
  /// Absent if no stack was sampled.
  static std::optional<unsigned> line_of(const profile::Leak& leak);

  /// In [0, 1).
  double chance() { return std::uniform_real_distribution()(random_); }
  std::mt19937_64& random() { return random_; }

 private:
  struct Live {
    heap::Stamp stamp;
    std::size_t bytes = 0;  ///< 0 once it is freed
  };

  std::uint32_t origin_for(Source source, std::uint64_t interval);
  void look();

  Options options_;
  double now_ = 0;
  double next_look_ = 1;
  os::System system_;
  profile::AgeClock clock_;
  std::mt19937_64 random_;
  profile::Sampler sampler_;
  profile::LeakJudge judge_;
  std::vector<Live> blocks_;
  std::vector<Block> unused_;
  std::vector<profile::StackTable::Origin> origins_{1};
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint32_t> numbers_;
};

}  // namespace pinledger::test
