#include "profile/sites.hpp"

#include "os/file.hpp"
#include "os/stack.hpp"

namespace pinledger::profile {

void append_frames(Stack& stack, std::span<const Address> addresses) {
  os::CodeFinder finder;
  bool outside = false;
  for (const Address address : addresses) {
    auto place = finder.find(address);
    if (!place) continue;
    outside = outside || !os::base_name(place->module).starts_with("libpinledger");
    if (!outside) continue;
    if (stack.size() == kMostFrames) return;
    stack.push_back({std::move(place->module), std::move(place->build_id), place->offset});
  }
}

void sort_largest_first(std::vector<Site>& sites) {
  std::stable_sort(sites.begin(), sites.end(),
                   [](const Site& a, const Site& b) { return a.live_bytes > b.live_bytes; });
}

}  // namespace pinledger::profile
