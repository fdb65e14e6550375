#include "os/memory_limits.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "os/memory.hpp"

namespace pinledger::os {

std::vector<MemoryLimit> MemoryLimits::read() const {
  const std::string meminfo = procfs_.read("meminfo").value_or("");
  auto total = find_figure(meminfo, "MemTotal");
  if (!total) total = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * page_size();
  std::vector<MemoryLimit> limits{{"the node", *total, find_figure(meminfo, "MemAvailable"), false,
                                   find_figure(meminfo, "AnonPages"),
                                   find_figure(meminfo, "Shmem")}};
  // Outermost first, so that a limit which v1 repeats in children is named where it was set.
  // NOLINTNEXTLINE(modernize-loop-convert): clang 14 can't compile libstdc++'s views
  for (auto cgroup = cgroups_.rbegin(); cgroup != cgroups_.rend(); ++cgroup) {
    const auto bytes = read_limit(*cgroup);
    if (!bytes) continue;
    MemoryLimit limit{concat("cgroup ", printable(cgroup->name)), *bytes, {}, true, {}, {}};
    if (const auto use = read_use(*cgroup)) {
      limit.room = use->room_under(*bytes);
      limit.anonymous = use->anonymous;
      limit.shared = use->shared;
    }
    limits.push_back(std::move(limit));
  }
  return limits;
}

MemoryLimit MemoryLimits::lowest() const {
  const auto limits = read();
  return *std::min_element(limits.begin(), limits.end(),
                           [](const auto& a, const auto& b) { return a.bytes < b.bytes; });
}

MemoryLimit MemoryLimits::tightest() const {
  const auto limits = read();
  return *std::min_element(limits.begin(), limits.end(), [](const auto& a, const auto& b) {
    return a.room.value_or(a.bytes) < b.room.value_or(b.bytes);
  });
}

}  // namespace pinledger::os
