#pragma once

#include <cmath>
#include <map>

#include "profile/sampler.hpp"
#include "profile/stack_table.hpp"

namespace pinledger::profile {

/// Adds up sampled blocks by stack and tag.
class SiteCount {
 public:
  explicit SiteCount(const StackTable& stacks) : origins_(stacks.list()) {}

  void add(heap::Stamp stamp, std::size_t bytes, bool aged) {
    if (stamp.origin == 0 || stamp.origin >= origins_.size()) return;
    const StackTable::Origin& origin = origins_[stamp.origin];
    Sums& sums = sums_[{origin.stack.get(), stamp.tag}];
    const double weight = weight_of(bytes, origin.interval);
    sums.origin = &origin;
    sums.blocks += weight;
    sums.live += weight * static_cast<double>(bytes);
    if (aged) sums.aged += weight * static_cast<double>(bytes);
  }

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
                       sums.origin->stack});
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
  };

  std::vector<StackTable::Origin> origins_;
  std::map<std::pair<const Stack*, std::uint32_t>, Sums> sums_;
};

}  // namespace pinledger::profile
