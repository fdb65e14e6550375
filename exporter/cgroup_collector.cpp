#include "exporter/collectors.hpp"

namespace pinledger::exporter {
namespace {

constexpr Metric kLimit{"pinledger_cgroup_limit_bytes",
                        "The memory limit of the cgroup: the lower of memory.max and memory.high."};
constexpr Metric kRoom{"pinledger_cgroup_room_bytes",
                       "What can still be pinned under that limit and those above it."};
constexpr Metric kMemory{"pinledger_cgroup_memory_bytes",
                         "The memory of the cgroup by kind. The kernel can drop the cache."};
constexpr Metric kKills{"pinledger_cgroup_oom_kills_total",
                        "Processes of the cgroup that were killed for want of memory."};

}  // namespace

void collect_cgroups(const audit::Survey& survey, Families& out) {
  for (const audit::CgroupBooks& cgroup : survey.cgroups) {
    const Labels labels{{"cgroup", cgroup.name}, {"workload", cgroup.workload}};
    out.add(kLimit, labels, cgroup.limit);
    out.add(kRoom, labels, cgroup.room);
    out.add(kMemory, labels + Labels{{"kind", "pinned"}}, cgroup.pinned);
    out.add(kMemory, labels + Labels{{"kind", "shared"}}, cgroup.shared);
    out.add(kMemory, labels + Labels{{"kind", "anonymous"}}, cgroup.anonymous);
    out.add(kMemory, labels + Labels{{"kind", "cache"}}, cgroup.cache);
    out.add(kKills, labels, cgroup.oom_kills);
  }
}

}  // namespace pinledger::exporter
