#pragma once

#include <functional>
#include <string_view>

namespace pinledger {

void set_log_sink(std::function<void(std::string_view)> sink);

/// Writes "pinledger: " and the message to the sink, or to standard error.
void warn(std::string_view message) noexcept;

}  // namespace pinledger
