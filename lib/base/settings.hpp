#pragma once

#include <pinledger/options.hpp>

namespace pinledger {

enum class OnBusyGpu : std::uint8_t { wait, grow };

/// All the options of a pool. Programs have the layout of Options compiled in, so it never changes.
/// A new option is a field here, and programs set it by its text.
struct Settings : Options {
  OnBusyGpu on_busy_gpu = OnBusyGpu::wait;
};

}  // namespace pinledger
