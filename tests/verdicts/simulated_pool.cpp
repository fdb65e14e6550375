#include "verdicts/simulated_pool.hpp"

namespace pinledger::test {

SimulatedPool::SimulatedPool(const Options& options, std::uint64_t seed)
    : options_(options),
      system_{
          .now =
              [this] { return os::Clock::time_point(profile::Millis(std::llround(1000 * now_))); }},
      clock_(options.leak_age, system_),
      random_(seed),
      sampler_(random_()),
      judge_(options.leak_age, clock_.epoch_length()) {}

std::uint32_t SimulatedPool::origin_for(Source source, std::uint64_t interval) {
  const std::uint64_t id = std::uint64_t{source.line} << 32U | source.stack;
  if (const auto known = numbers_.find({id, interval}); known != numbers_.end())
    return known->second;
  if (origins_.size() == std::size_t{1} << heap::Stamp::kOriginBits) return 0;
  const auto like = numbers_.lower_bound({id, 0});
  const bool is_known = like != numbers_.end() && like->first.first == id;
  auto stack = is_known ? origins_[like->second].stack
                        : std::make_shared<profile::Stack>(1, profile::Frame{"", "", source.line});
  origins_.push_back({std::move(stack), id, interval});
  return numbers_[{id, interval}] = static_cast<std::uint32_t>(origins_.size() - 1);
}

SimulatedPool::Block SimulatedPool::allocate(Source source, std::size_t bytes) {
  heap::Stamp stamp{source.tag, clock_.epoch()};
  if (const std::uint64_t interval = sampler_.decide(source.line, bytes, options_.sample_every)) {
    stamp.origin = origin_for(source, interval);
  }
  if (unused_.empty()) {
    unused_.push_back(blocks_.size());
    blocks_.emplace_back();
  }
  const Block block = unused_.back();
  unused_.pop_back();
  blocks_[block] = {stamp, bytes};
  return block;
}

void SimulatedPool::free(Block block) {
  blocks_[block].bytes = 0;
  unused_.push_back(block);
}

void SimulatedPool::advance(double seconds) {
  now_ += seconds;
  clock_.tick();
  if (now_ < next_look_) return;
  next_look_ = std::floor(now_) + 1;
  sampler_.end_round(profile::Sampler::kFullShare);
  look();
}

void SimulatedPool::look() {
  profile::BlockTally tally(origins_, clock_);
  std::uint64_t live = 0;
  for (const auto& [stamp, bytes] : blocks_) {
    if (bytes > 0) tally.add(stamp, bytes);
    live += bytes;
  }
  judge_.observe(
      tally.cohorts(), clock_.now(), static_cast<std::uint64_t>(clock_.now().count()),
      [&] { return profile::RoomLeft{minus_or_zero(options_.budget.value_or(64_GiB), live)}; });
}

std::optional<unsigned> SimulatedPool::line_of(const profile::Leak& leak) {
  if (leak.site.stack->empty()) return std::nullopt;
  return static_cast<unsigned>(leak.site.stack->front().spot);
}

}  // namespace pinledger::test
