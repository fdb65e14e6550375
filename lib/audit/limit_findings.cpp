// Findings about the memory limits of the node, its cgroups and its NUMA nodes.
#include "audit/finding.hpp"
#include "base/text.hpp"

namespace pinledger::audit {
namespace {

using Severity = Finding::Severity;

bool is_near(std::optional<std::uint64_t> limit, std::optional<std::uint64_t> room) {
  return limit && room && *room < *limit / 10;
}

/// The processes under a limit with the most ordinary memory. Workers need not use CUDA.
std::vector<std::string> largest_members(const CgroupBooks& cgroup,
                                         const std::vector<Survey>& looks,
                                         const os::System& system) {
  std::vector<ProcessSample> everyone = looks.back().everyone;
  std::stable_sort(everyone.begin(), everyone.end(), [](const auto& a, const auto& b) {
    return a.anonymous_bytes > b.anonymous_bytes;
  });
  const os::CgroupFinder finder(system);
  std::vector<std::string> lines;
  for (const ProcessSample& process : everyone) {
    if (lines.size() == 3 || !process.anonymous_bytes) break;
    const auto chain = finder.memory_cgroups(process.pid);
    if (!cgroup.name.empty() && std::none_of(chain.begin(), chain.end(), [&](const auto& link) {
          return link.name == cgroup.name;
        })) {
      continue;
    }
    const std::string name = os::Procfs(system.procfs).process_name(process.pid).value_or("");
    lines.push_back(concat(printable(name), " (pid ", process.pid, ") has ",
                           format_bytes(*process.anonymous_bytes), " of anonymous memory"));
    for (const ProcessSample& then : looks.front().everyone) {
      if (then.pid != process.pid || !then.anonymous_bytes ||
          then.anonymous_bytes >= process.anonymous_bytes)
        continue;
      lines.back() +=
          concat(", which grew by ", format_bytes(*process.anonymous_bytes - *then.anonymous_bytes),
                 " during this report");
    }
  }
  return lines;
}

/// Says which kind of memory fills a limit that is nearly reached.
void name_the_cause(const CgroupBooks& cgroup, const std::vector<Survey>& looks,
                    const os::System& system, Finding& finding) {
  const std::uint64_t anonymous = cgroup.anonymous.value_or(0);
  const std::uint64_t shared = cgroup.shared.value_or(0);
  const std::uint64_t pinned = cgroup.pinned + cgroup.uncharged;
  if (!cgroup.tighter_limit.empty()) {
    finding.summary += concat(", because ", cgroup.tighter_limit, " above it is nearly full");
    finding.advice = "Look at the other workloads under that limit, or raise it.";
  } else if (cgroup.hugetlb > std::max({pinned, anonymous, shared})) {
    finding.summary += concat(". The cause is the hugetlb pool: ", format_bytes(*cgroup.hugetlb),
                              " is set aside there, and ordinary memory can't use it");
    finding.advice = "Lower vm.nr_hugepages, or have the programs map those pages and pin them.";
  } else if (!cgroup.anonymous || !cgroup.shared) {
    return;
  } else if (pinned >= std::max(anonymous, shared)) {
    finding.summary += ", and pinned memory is the largest part";
  } else if (anonymous >= shared) {
    finding.summary += ". Pinned memory is not the cause: anonymous memory is the largest part";
    finding.advice = "Look at the ordinary memory of these processes.";
    const auto members = largest_members(cgroup, looks, system);
    finding.evidence.insert(finding.evidence.end(), members.begin(), members.end());
  } else {
    finding.summary += ". Pinned memory is not the cause: other shared memory is the largest part";
    finding.advice = "Look at /dev/shm and other tmpfs mounts.";
  }
}

/// One with no name stands for the node.
void examine_limit(const CgroupBooks& cgroup, const std::vector<Survey>& looks,
                   const os::System& system, Findings& findings) {
  const std::uint64_t kills = cgroup.oom_kills.value_or(0);
  const bool near = is_near(cgroup.limit, cgroup.room);
  if (!near && kills == 0) return;
  const std::uint64_t limit = cgroup.limit.value_or(0);
  const std::uint64_t room = cgroup.room.value_or(0);
  const std::string where = cgroup.name.empty() ? "The node"
                                                : concat("Cgroup ", printable(cgroup.name), " (",
                                                         printable(cgroup.workload), ")");
  Finding finding{.kind = "memory_limit",
                  .severity = near ? Severity::problem : Severity::notice,
                  .bytes = near ? limit - room : 0,
                  .summary = near ? concat(where, " has only ", format_bytes(room), " left of ",
                                           format_bytes(limit))
                                  : where + " has run out of memory before",
                  .advice = "Lower the budgets of its pools, or raise the limit."};
  if (kills > 0) finding.evidence.push_back("The OOM killer has struck " + counted(kills, "time"));
  if (cgroup.limit_is_high) {
    finding.evidence.emplace_back("The limit is memory.high, past which the job is throttled");
  }
  if (cgroup.anonymous && cgroup.shared) {
    finding.evidence.push_back(concat("Pinned ", format_bytes(cgroup.pinned), ", anonymous ",
                                      format_bytes(*cgroup.anonymous), ", other shared ",
                                      format_bytes(*cgroup.shared)));
  }
  if (cgroup.uncharged > 0) {
    finding.evidence.push_back(concat("Another ", format_bytes(cgroup.uncharged),
                                      " is pinned in vmm slabs, which pools count as used"));
  }
  if (near) name_the_cause(cgroup, looks, system, finding);
  findings.push_back(std::move(finding));
}

void examine_binding(const NumaBinding& binding, const Survey& survey, Findings& findings) {
  constexpr std::size_t kMostNamed = 8;
  const os::MemoryLimit& limit = binding.limit;
  if (!is_near(limit.bytes, limit.room)) return;
  const std::uint64_t room = limit.room.value_or(0);
  Finding finding{
      .kind = "memory_limit",
      .bytes = limit.bytes - room,
      .summary = concat("Processes are bound to ", limit.source, ", which has only ",
                        format_bytes(room), " left of ", format_bytes(limit.bytes)),
      .advice =
          "They can't use the other NUMA nodes' memory. Widen their cpuset, or start them "
          "with `numactl --preferred` in place of `--membind`."};
  for (const os::Pid pid : binding.pids) {
    if (finding.evidence.size() == kMostNamed) break;
    finding.evidence.push_back(subject_of(*survey.find(pid)).text() + " is bound to it");
  }
  findings.push_back(std::move(finding));
}

}  // namespace

void examine_limits(const std::vector<Survey>& looks, const os::System& system,
                    Findings& findings) {
  const Survey& survey = looks.back();
  for (const CgroupBooks& cgroup : survey.cgroups) examine_limit(cgroup, looks, system, findings);
  examine_limit(survey.node, looks, system, findings);
  for (const NumaBinding& binding : survey.numa_bindings)
    examine_binding(binding, survey, findings);
}

}  // namespace pinledger::audit
