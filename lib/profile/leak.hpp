#pragma once

#include "profile/sites.hpp"

namespace pinledger::profile {

inline constexpr std::size_t kMostLeaks = 32;

/// The verdict on a site whose memory keeps piling up. Ledgers store this struct, so new fields go
/// at the end.
struct Verdict {
  static constexpr std::uint64_t kUnknown = UINT64_MAX;

  enum class Stage : std::uint8_t {
    growing = 0,  ///< it is too early to call it a leak
    leaking = 1,
    over = 2,  ///< it was leaking, and has stopped or been freed. The figures are its worst.
  };
  enum class Limit : std::uint8_t { budget = 0, group_budget = 1, memory = 2 };

  Stage stage = Stage::growing;
  Limit limit = Limit::budget;  ///< the one that is hit first
  /// 1 if its old blocks do get freed, but more slowly than new ones come.
  std::uint8_t is_backlog = 0;
  std::uint8_t generations = 0;
  std::uint32_t tags = 0;  ///< how many it has blocks in
  std::uint64_t bytes_in_main_tag = 0;
  std::uint64_t bytes_per_hour = 0;
  std::uint64_t began_unix_ms = 0;
  std::uint64_t last_held_unix_ms = 0;    ///< the last look that gave this verdict
  std::uint64_t usual_life_ms = 0;        ///< of the site's other blocks; 0 if none was seen freed
  std::uint64_t room_bytes = kUnknown;    ///< under `limit`
  std::uint64_t seconds_left = kUnknown;  ///< until all the pool's leaks have used that up
};

struct Leak {
  Verdict verdict;
  /// Only what has piled up, without the site's other blocks. The tag is the one with most of that.
  /// The stack is empty if none was sampled.
  Site site;
};

}  // namespace pinledger::profile
