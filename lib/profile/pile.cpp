#include "profile/pile.hpp"

#include <algorithm>

namespace pinledger::profile {

Millis Pile::longest_life_at(Millis time) const {
  if (life_records_.empty()) return {};
  const auto later = std::ranges::upper_bound(life_records_, time, {}, &LifeRecord::when);
  return (later == life_records_.begin() ? later : later - 1)->life;
}

void Pile::note_life(Millis life, Millis now) {
  if (life > 2 * longest_life_) life_records_.clear();
  if (life_records_.empty() || life > 9 * life_records_.back().life / 8) {
    life_records_.push_back({now, life});
  }
  longest_life_ = std::max(longest_life_, life);
  if (2 * life > longest_life_) last_old_death_ = now;
}

void Pile::note_deaths(std::span<const Layer> survivors, Millis now) {
  auto before = survivors_.begin();
  for (const Layer& layer : survivors) {
    const auto oldest = before;
    std::uint64_t blocks = 0;
    for (; before != survivors_.end() && before->first <= layer.last; ++before) {
      blocks += before->blocks;
    }
    if (blocks <= layer.blocks) continue;
    before = oldest;
    break;
  }
  if (before != survivors_.end()) note_life(now - before->first, now);
}

void Pile::raise_floor(std::uint64_t bytes, Millis now) {
  // Old layers merge, as the periods of a BlockTally do, so that there are few.
  std::size_t kept = 0;
  for (const Layer& layer : floor_) {
    if (kept > 0 && layer.last - floor_[kept - 1].first <= (now - layer.last) / 16) {
      floor_[kept - 1].last = layer.last;
      floor_[kept - 1].bytes += layer.bytes;
    } else {
      floor_[kept++] = layer;
    }
  }
  floor_.resize(kept);
  floor_.push_back({.first = now, .last = now, .bytes = bytes, .mean_age = mean_age_});
}

void Pile::lower_floor(std::uint64_t bytes, Millis now) {
  Millis lasted{};
  while (bytes > 0) {
    Layer& top = floor_.back();
    const std::uint64_t taken = std::min(bytes, top.bytes);
    lasted = now - top.first;
    bytes -= taken;
    top.bytes -= taken;
    if (top.bytes == 0) floor_.pop_back();
  }
  // Falls of like length count as one, the later, so that there are few.
  while (!falls_.empty() && falls_.back().after < 2 * lasted) {
    lasted = std::max(lasted, falls_.back().after);
    const bool was_longest = falls_.back().after == lasted;
    falls_.pop_back();
    if (was_longest) break;
  }
  falls_.push_back({now, lasted});
}

void Pile::observe(std::vector<Layer> survivors, Millis now) {
  std::uint64_t bytes = 0;
  std::uint64_t blocks = 0;
  Millis ages{};
  for (const Layer& layer : survivors) {
    ages += static_cast<Millis::rep>(layer.blocks) * (now - (layer.first + layer.last) / 2);
    bytes += layer.bytes;
    blocks += layer.blocks;
  }
  // These may throw, so they come before any change.
  if (floor_.size() == floor_.capacity()) floor_.reserve(2 * floor_.size() + 1);
  falls_.reserve(falls_.size() + 1);
  life_records_.reserve(life_records_.size() + 1);

  note_deaths(survivors, now);
  mean_age_ = ages / std::max(static_cast<Millis::rep>(blocks), Millis::rep{1});
  if (bytes > bytes_) raise_floor(bytes - bytes_, now);
  if (bytes < bytes_) lower_floor(bytes_ - bytes, now);
  survivors_ = std::move(survivors);
  bytes_ = bytes;
  blocks_ = blocks;
  high_ = std::max(high_, bytes);
  deepest_drop_ = std::max(deepest_drop_, high_ - bytes);
}

}  // namespace pinledger::profile
