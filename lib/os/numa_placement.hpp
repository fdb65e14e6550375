#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/range.hpp"

namespace pinledger::os {

/// The NUMA nodes on which a range lies, from a sample of its pages. Pinned pages never move, so
/// one look is enough.
class NumaPlacement {
 public:
  /// Nothing is known.
  NumaPlacement() { nodes_.fill(kUnknown); }
  static NumaPlacement all_on(int node) noexcept;
  /// Where the kernel won't tell, nothing is known, unless the machine has only one node.
  static NumaPlacement measure(Range pages, const std::string& sysfs) noexcept;

  [[nodiscard]] bool is_known() const { return nodes_.front() != kUnknown; }

  /// Shares `bytes` out among the nodes, which must be known.
  void add_to(std::map<int, std::uint64_t>& bytes_by_node, std::uint64_t bytes) const;

 private:
  static constexpr std::size_t kSamples = 32;
  static constexpr std::int16_t kUnknown = -1;
  std::array<std::int16_t, kSamples> nodes_{};
};

}  // namespace pinledger::os
