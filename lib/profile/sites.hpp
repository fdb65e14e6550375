// Where live memory was allocated.
#pragma once

#include <cstdint>
#include <memory>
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
};

void sort_largest_first(std::vector<Site>& sites);

}  // namespace pinledger::profile
