// Whether the kernel gives this process transparent huge pages.
#pragma once

#include <optional>
#include <string>

namespace pinledger::os {

inline constexpr int kCollapseAdvice = 25;  // MADV_COLLAPSE, which older headers lack

// Each is absent if it does. Otherwise it says why not, and gives the cure if there is one.

/// At the first touch of private memory.
std::optional<std::string> why_no_private_huge_pages(const std::string& sysfs);

/// For shared memory, by collapsing small pages. That works whatever the sysfs setting `enabled`.
std::optional<std::string> why_no_shared_huge_pages(const std::string& sysfs);

}  // namespace pinledger::os
