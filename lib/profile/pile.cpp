#include "profile/pile.hpp"

#include <algorithm>

namespace pinledger::profile {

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
  if (before != survivors_.end()) longest_life_ = std::max(longest_life_, now - before->first);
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
  floor_.push_back({now, now, bytes});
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
  for (const Layer& layer : survivors) {
    bytes += layer.bytes;
    blocks += layer.blocks;
  }
  // These may throw, so they come before any change.
  if (floor_.size() == floor_.capacity()) floor_.reserve(2 * floor_.size() + 1);
  falls_.reserve(falls_.size() + 1);

  note_deaths(survivors, now);
  if (bytes > bytes_) raise_floor(bytes - bytes_, now);
  if (bytes < bytes_) lower_floor(bytes_ - bytes, now);
  survivors_ = std::move(survivors);
  bytes_ = bytes;
  blocks_ = blocks;
  high_ = std::max(high_, bytes);
  deepest_drop_ = std::max(deepest_drop_, high_ - bytes);
}

}  // namespace pinledger::profile
