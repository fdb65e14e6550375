#pragma once

#include <cmath>
#include <map>

#include "profile/sampler.hpp"
#include "profile/stack_table.hpp"

namespace pinledger::profile {

/// Adds up sampled blocks by stack and tag.
class SiteCount {
 public:
  /// `origins` must outlive it.
  explicit SiteCount(std::span<const StackTable::Origin> origins)
      : origins_(origins), in_use_(origins.size()) {}

  void add(heap::Stamp stamp, std::size_t bytes, bool aged) {
    if (stamp.origin >= origins_.size() || !origins_[stamp.origin].stack) return;
    in_use_[stamp.origin] = true;
    const StackTable::Origin& origin = origins_[stamp.origin];
    Sums& sums = sums_[{origin.stack.get(), stamp.tag}];
    const double weight = weight_of(bytes, origin.interval);
    sums.origin = &origin;
    sums.blocks += weight;
    sums.live += weight * static_cast<double>(bytes);
    sums.variance += variance_of(bytes, weight);
    if (aged) sums.aged += weight * static_cast<double>(bytes);
  }

  /// Which of the origins have blocks.
  [[nodiscard]] const std::vector<bool>& origins_in_use() const { return in_use_; }

  /// Largest first. No estimate is above its tag's exact figure.
  template <class TagFigures>
  [[nodiscard]] std::vector<Site> sites(const std::vector<TagFigures>& tags) const {
    const auto at_most = [](double estimate, std::uint64_t exact) {
      return static_cast<std::uint64_t>(std::min(std::round(estimate), static_cast<double>(exact)));
    };
    std::vector<Site> sites;
    for (const auto& [key, sums] : sums_) {
      const TagFigures& tag = tags[key.second];
      sites.push_back({key.second, at_most(sums.live, tag.live_bytes),
                       at_most(sums.aged, tag.aged_bytes), at_most(sums.blocks, tag.live_blocks),
                       sums.origin->stack, 0, error_of(sums.variance)});
    }
    sort_largest_first(sites);
    return sites;
  }

 private:
  struct Sums {
    const StackTable::Origin* origin = nullptr;
    double live = 0;
    double aged = 0;
    double blocks = 0;
    double variance = 0;
  };

  std::span<const StackTable::Origin> origins_;
  std::vector<bool> in_use_;
  std::map<std::pair<const Stack*, std::uint32_t>, Sums> sums_;
};

}  // namespace pinledger::profile
