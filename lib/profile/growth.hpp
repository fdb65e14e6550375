// Whether layers of live memory have the shape of a leak: they keep coming, and they stay.
#pragma once

#include <functional>
#include <optional>

#include "profile/pile.hpp"

namespace pinledger::profile {

inline constexpr Millis kLookInterval{1000};
inline constexpr unsigned kFewestGenerations = 5;

/// A stretch of time, up to now, in which memory kept piling up.
struct Growth {
  Millis began{};
  Millis until{};   ///< the last layer that is old enough to count
  Millis margin{};  ///< younger layers don't count, since they may still be freed as usual
  std::uint64_t bytes = 0;
  double bytes_per_second = 0;  ///< lately
  unsigned generations = 0;     ///< how many distinct times its layers came at, up to 25
  bool is_regular = false;      ///< they came at even intervals
  /// Blocks get freed that are as old as its layers, as in a cache or a queue that is warming up.
  bool is_doubtful = false;
  bool is_fading = false;       ///< it is only the tail of an earlier, faster growth
  bool is_slowing = false;      ///< its second half is much smaller than its first
  bool includes_start = false;  ///< `bytes` has the layer that came at `began`

  [[nodiscard]] Millis duration() const { return until - began + margin; }
};

struct GrowthSearch {
  const Pile& pile;
  std::span<const Layer> layers;  ///< of one of its views, oldest first
  Millis now{};
  Millis resolution{};  ///< of the layers' times
  Millis usual_life{};  ///< the longest that a layer has lasted and then gone
  Millis shortest{};    ///< of a growth
  /// A verdict that stands needs less to stay than it needed to be given, so that it is steady.
  bool is_standing = false;
};

/// The longest growth that goes on, has kept its pace, and is `convincing`.
std::optional<Growth> find_growth(const GrowthSearch& search,
                                  const std::function<bool(const Growth&)>& convincing);

}  // namespace pinledger::profile
