#pragma once

#include <span>
#include <vector>

#include "profile/age_clock.hpp"

namespace pinledger::profile {

/// Bytes that came between two times, and are still there.
struct Layer {
  Millis first{};
  Millis last{};
  std::uint64_t bytes = 0;
  std::uint64_t blocks = 0;  ///< only in Pile::survivors(), where samples count once each
  Millis mean_age{};         ///< only in Pile::floor(): that of the site's blocks at `first`
};

/// What has been seen of one site's live memory, look after look. It keeps two views of it.
///
/// The survivors are the live blocks by their birth. They show a leak clearly even under a noisy
/// cache of the same site, but only while no old block is ever freed.
///
/// The floor is the site's total, as if each free took the newest bytes. So a layer of it lasts for
/// as long as the total stays above that level. It also shows a queue whose backlog keeps growing.
class Pile {
 public:
  /// `survivors` are oldest first. Each covers whole layers of the last look.
  void observe(std::vector<Layer> survivors, Millis now);

  [[nodiscard]] std::span<const Layer> survivors() const { return survivors_; }
  [[nodiscard]] std::span<const Layer> floor() const { return floor_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t blocks() const { return blocks_; }

  [[nodiscard]] Millis mean_age() const { return mean_age_; }
  /// The greatest age at which a block was freed. 0 if no block that a look saw has been.
  [[nodiscard]] Millis longest_life() const { return longest_life_; }
  /// What longest_life() was at that time, to within an eighth. A life that more than doubles the
  /// longest shows another kind of block and no trend, so nothing before it is remembered.
  [[nodiscard]] Millis longest_life_at(Millis time) const;
  /// When a block was last freed at over half of that age.
  [[nodiscard]] Millis last_old_death() const { return last_old_death_; }

  struct Fall {
    Millis when{};
    Millis after{};  ///< how long the lowest layer that it took had lasted
  };
  /// The floor's fall after the longest time, then the longest since that one, and so on.
  [[nodiscard]] std::span<const Fall> falls() const { return falls_; }
  /// The most by which the total has dropped from a high.
  [[nodiscard]] std::uint64_t deepest_drop() const { return deepest_drop_; }

 private:
  struct LifeRecord {
    Millis when{};
    Millis life{};
  };

  void note_life(Millis life, Millis now);
  void note_deaths(std::span<const Layer> survivors, Millis now);
  void raise_floor(std::uint64_t bytes, Millis now);
  void lower_floor(std::uint64_t bytes, Millis now);

  std::vector<Layer> survivors_;
  std::vector<Layer> floor_;
  std::vector<Fall> falls_;
  std::vector<LifeRecord> life_records_;
  Millis longest_life_{};
  Millis last_old_death_{};
  Millis mean_age_{};
  std::uint64_t bytes_ = 0;
  std::uint64_t blocks_ = 0;
  std::uint64_t high_ = 0;
  std::uint64_t deepest_drop_ = 0;
};

}  // namespace pinledger::profile
