#pragma once

#include "profile/block_tally.hpp"
#include "profile/growth.hpp"
#include "profile/look.hpp"

namespace pinledger::profile {

/// Blocks that are judged together, with their history and their verdict.
class Suspect {
 public:
  using Members = std::vector<const Cohort*>;  ///< oldest first

  enum class Kind {
    stack,           ///< its members are samples, which stand for more
    size_band,       ///< its members are all the blocks
    explained_band,  ///< the same, while one of its stacks has a verdict of its own
  };

  /// Each look has two steps, since a verdict depends on how fast the whole pool grows.
  void observe(const Members& members, Kind kind, Look& look);
  /// Call it only if there is a leak().
  const Leak& pass_verdict(double pool_bytes_per_second, Look& look);

  [[nodiscard]] std::uint64_t blocks() const { return pile_.blocks(); }
  /// Absent unless it is growing now.
  [[nodiscard]] const std::optional<Growth>& growth() const { return growth_; }
  /// It may be one that is over.
  [[nodiscard]] const std::optional<Leak>& leak() const { return leak_; }

 private:
  [[nodiscard]] std::optional<Growth> search(Kind kind, std::uint64_t blocks,
                                             std::uint64_t error_bytes, Look& look) const;
  [[nodiscard]] bool is_convincing(const Growth& growth, std::uint64_t blocks, Look& look) const;
  [[nodiscard]] bool is_ageing(Kind kind, Millis oldest, const Growth& growth,
                               const Look& look) const;
  void withdraw(Kind kind);

  Pile pile_;
  std::optional<Growth> growth_;
  std::optional<Leak> leak_;
  bool was_emptied_ = false;  // since its leak was over
};

}  // namespace pinledger::profile
