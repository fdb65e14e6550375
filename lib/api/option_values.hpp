// The spelling of sizes and times in options.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string_view>

#include "os/system.hpp"

namespace pinledger::detail {

/// In lower case, with no spaces. The functions below take such text.
std::string to_word(std::string_view text);

/// 4096, 4k, 1.5gib, 4gb, 50% of the memory limit, or unlimited.
std::optional<std::size_t> parse_size(std::string_view text, const os::System& system);

/// 500ms, 30s, 10m, 2h, 1d, 0, or never.
std::optional<std::chrono::milliseconds> parse_time(std::string_view text);

/// Keeps sums of times far from overflow.
inline constexpr std::chrono::milliseconds kLongestTime = std::chrono::hours(24 * 3650);

}  // namespace pinledger::detail
