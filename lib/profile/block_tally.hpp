#pragma once

#include <unordered_map>
#include <vector>

#include "profile/age_clock.hpp"
#include "profile/stack_table.hpp"

namespace pinledger::profile {

/// Live blocks that share a stack, a tag, a size band and a period of birth.
struct Cohort {
  const StackTable::Origin* origin = nullptr;  ///< null if they were not sampled
  std::uint32_t tag = 0;
  unsigned size_band = 0;    ///< the number of bits in their sizes
  std::uint32_t period = 0;  ///< its first epoch
  Millis first_born{};
  Millis last_born{};
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
  // What the samples stand for, with the blocks that were passed over.
  std::uint64_t estimated_bytes = 0;
  double estimated_blocks = 0;
  double variance = 0;  ///< of estimated_bytes
};

/// Sorts the live blocks of one count into cohorts. A period of birth is at most a sixteenth as
/// long as its blocks are old, so there are few. Periods merge as they age, and never split.
class BlockTally {
 public:
  /// `origins` must outlive it.
  BlockTally(std::span<const StackTable::Origin> origins, const AgeClock& clock)
      : origins_(origins), now_(clock.epoch()), epoch_length_(clock.epoch_length()) {}

  void add(heap::Stamp stamp, std::size_t bytes);

  /// Oldest first.
  [[nodiscard]] std::vector<Cohort> cohorts() const;

 private:
  [[nodiscard]] std::uint32_t period_of(std::uint32_t epoch) const;

  std::span<const StackTable::Origin> origins_;
  std::uint32_t now_;
  Millis epoch_length_;
  std::unordered_map<std::uint64_t, Cohort> cohorts_;
  // Neighbours in a slab are mostly alike, so this saves most lookups.
  std::uint64_t last_key_ = 0;
  Cohort* last_cohort_ = nullptr;
};

}  // namespace pinledger::profile
