#include "os/numa_placement.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.hpp"
#include "os/file.hpp"
#include "os/memory.hpp"

namespace pinledger::os {

NumaPlacement NumaPlacement::all_on(int node) noexcept {
  NumaPlacement placement;
  placement.nodes_.fill(static_cast<std::int16_t>(node));
  return placement;
}

NumaPlacement NumaPlacement::measure(Range pages, const std::string& sysfs) noexcept try {
  const std::size_t count = pages.bytes / page_size();
  std::array<Address, kSamples> addresses{};
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    // One from each equal part. Its place there varies, or interleaved pages would all seem to be
    // on one node.
    const std::size_t within =
        (sample * sample * 0x9E3779B9U >> 8U) % std::max<std::size_t>(count / kSamples, 1);
    addresses.at(sample) = pages.begin + (sample * count / kSamples + within) * page_size();
  }
  std::array<int, kSamples> nodes{};
  // With no target nodes, the call moves nothing and only reports.
  if (::syscall(SYS_move_pages, 0, kSamples, addresses.data(), nullptr, nodes.data(), 0) == 0 &&
      std::ranges::min(nodes) >= 0) {
    NumaPlacement placement;
    std::ranges::transform(nodes, placement.nodes_.begin(),
                           [](int node) { return static_cast<std::int16_t>(node); });
    return placement;
  }
  const auto only_node = read_number(sysfs + "/devices/system/node/has_memory");
  return only_node ? all_on(static_cast<int>(*only_node)) : NumaPlacement();
} catch (const std::bad_alloc&) {
  return {};
}

void NumaPlacement::add_to(std::map<int, std::uint64_t>& bytes_by_node, std::uint64_t bytes) const {
  // Most slabs lie on one node, and are added in one step.
  for (std::size_t first = 0, end = 0; first < kSamples; first = end) {
    while (end < kSamples && nodes_.at(end) == nodes_.at(first)) ++end;
    bytes_by_node[nodes_.at(first)] += bytes * end / kSamples - bytes * first / kSamples;
  }
}

}  // namespace pinledger::os
