#pragma once

#include <string>

#include "backing/region_memory.hpp"

namespace pinledger::detail {

/// <pinledger/region.h> describes each.
struct RegionOptions {
  std::string name;
  std::size_t stride = 0;
  backing::Hugetlb hugetlb = backing::Hugetlb::never;
  bool in_background = false;
};

/// Throws Error(BAD_OPTION).
RegionOptions parse_region_options(std::string_view text, const os::System& system);

}  // namespace pinledger::detail
