// Where live memory was allocated.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/range.hpp"

namespace pinledger::profile {

inline constexpr std::size_t kMostSites = 128;
inline constexpr std::size_t kMostFrames = 32;  ///< of one stack

/// Machine code, or a line of an interpreter's program.
struct Frame {
  std::string file;        ///< the module, or the source file
  std::string identity;    ///< the module's build id, or the function's name
  std::uint64_t spot = 0;  ///< the address in the module, or the line
  bool interpreted = false;
  /// It is no call, but names what made the block and handed it to the other frames, such as a
  /// data loader. Such a frame is interpreted too, and comes first.
  bool is_producer = false;
};

/// Innermost first, and an interpreter's frames before the others.
using Stack = std::vector<Frame>;

/// Adds the frames at `addresses` of this thread, from the first outside pinledger's libraries.
void append_frames(Stack& stack, std::span<const Address> addresses);

/// The blocks of one tag that came from one stack. The figures are estimated from samples.
struct Site {
  std::uint32_t tag = 0;
  std::uint64_t live_bytes = 0;
  std::uint64_t aged_bytes = 0;
  std::uint64_t live_blocks = 0;
  std::shared_ptr<const Stack> stack;   ///< never null
  std::uint64_t last_high_unix_ms = 0;  ///< when its live bytes last reached a new high
  /// Two standard errors of `live_bytes`, so 0 if that is exact. Absent in old ledgers.
  std::optional<std::uint64_t> error_bytes{};  // NOLINT(readability-redundant-member-init)
};

/// For Site::error_bytes.
inline std::uint64_t error_of(double variance) {
  return static_cast<std::uint64_t>(2 * std::sqrt(variance));
}

void sort_largest_first(std::vector<Site>& sites);

}  // namespace pinledger::profile
