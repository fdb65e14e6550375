#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "profile/growth.hpp"
#include "profile/leak.hpp"

namespace pinledger::profile {

/// How much more can be live before an allocation fails.
struct RoomLeft {
  std::uint64_t bytes = 0;
  Verdict::Limit limit = Verdict::Limit::budget;
};

/// The circumstances of one look at a pool's blocks.
class Look {
 public:
  using ReadRoom = std::function<std::optional<RoomLeft>()>;

  Look(Millis now, std::uint64_t unix_ms, Millis leak_age, Millis epoch_length,
       const ReadRoom& read_room)
      : now_(now),
        unix_ms_(unix_ms),
        leak_age_(leak_age),
        epoch_length_(epoch_length),
        read_room_(read_room) {}

  [[nodiscard]] Millis now() const { return now_; }
  [[nodiscard]] Millis leak_age() const { return leak_age_; }
  [[nodiscard]] Millis epoch_length() const { return epoch_length_; }
  [[nodiscard]] Millis birth_resolution() const { return std::max(epoch_length_, kLookInterval); }
  [[nodiscard]] std::uint64_t unix_ms_of(Millis time) const {
    return minus_or_zero(unix_ms_,
                         static_cast<std::uint64_t>((now_ - std::min(time, now_)).count()));
  }

  /// Reads it at the first call.
  const std::optional<RoomLeft>& room() {
    if (!std::exchange(has_read_room_, true)) room_ = read_room_();
    return room_;
  }

  /// Millis::max() if there is no limit, or it would take centuries.
  Millis time_left_at(double bytes_per_second) {
    constexpr double kCenturies = 1e10;
    const auto& left = room();
    if (!left || static_cast<double>(left->bytes) >= kCenturies * bytes_per_second) {
      return Millis::max();
    }
    return Millis(std::llround(1000 * static_cast<double>(left->bytes) / bytes_per_second));
  }

 private:
  Millis now_;
  std::uint64_t unix_ms_;
  Millis leak_age_;
  Millis epoch_length_;
  const ReadRoom& read_room_;
  bool has_read_room_ = false;
  std::optional<RoomLeft> room_;
};

}  // namespace pinledger::profile
