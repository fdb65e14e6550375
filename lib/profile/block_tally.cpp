#include "profile/block_tally.hpp"

#include <algorithm>
#include <bit>

#include "profile/sampler.hpp"

namespace pinledger::profile {

std::uint32_t BlockTally::period_of(std::uint32_t epoch) const {
  constexpr std::uint32_t kAgeOverLength = 16;
  const std::uint32_t length = std::bit_floor(std::max((now_ - epoch) / kAgeOverLength, 1U));
  // All of a period must be old enough for its length, or its blocks would disagree on it.
  const std::uint32_t youngest = epoch | (length - 1);
  const bool is_whole = length == 1 || now_ - youngest >= kAgeOverLength * length;
  return epoch & ~((is_whole ? length : length / 2) - 1);
}

void BlockTally::add(heap::Stamp stamp, std::size_t bytes) {
  const std::uint32_t epoch = AgeClock::epoch_of(stamp, now_);
  const Millis born = epoch * epoch_length_;
  const std::uint32_t period = period_of(epoch);
  const auto size_band = static_cast<unsigned>(std::bit_width(bytes));
  const bool is_sample = stamp.origin < origins_.size() && origins_[stamp.origin].stack;
  const std::uint32_t origin = is_sample ? stamp.origin : 0;
  const std::uint64_t key =
      std::uint64_t{period} << 32U | origin << 16U | stamp.tag << 6U | size_band;
  if (last_cohort_ == nullptr || key != last_key_) {
    const Cohort empty{
        is_sample ? &origins_[origin] : nullptr, stamp.tag, size_band, period, born, born};
    last_cohort_ = &cohorts_.try_emplace(key, empty).first->second;
    last_key_ = key;
  }
  Cohort& cohort = *last_cohort_;
  cohort.first_born = std::min(cohort.first_born, born);
  cohort.last_born = std::max(cohort.last_born, born);
  ++cohort.blocks;
  cohort.bytes += bytes;
  if (!is_sample) return;
  const double weight = weight_of(bytes, cohort.origin->interval);
  // Whole numbers, so that the same blocks give the same sum in any order.
  cohort.estimated_bytes += static_cast<std::uint64_t>(weight * static_cast<double>(bytes));
  cohort.estimated_blocks += weight;
  cohort.variance += variance_of(bytes, weight);
}

std::vector<Cohort> BlockTally::cohorts() const {
  std::vector<Cohort> all;
  all.reserve(cohorts_.size());
  for (const auto& [key, cohort] : cohorts_) all.push_back(cohort);
  std::ranges::sort(all, {}, &Cohort::period);
  return all;
}

}  // namespace pinledger::profile
