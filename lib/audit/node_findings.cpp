// Findings that need the kernel's view as well as the books.
#include "audit/finding.hpp"
#include "base/text.hpp"
#include "ledger/watch_tags.hpp"
#include "os/cgroup.hpp"

namespace pinledger::audit {
namespace {

using Severity = Finding::Severity;

// Less than this is within the error of an estimate.
constexpr std::uint64_t kWorthANotice = 64_MiB;

void examine_holders(const Process& process, Findings& findings) {
  const Subject subject = subject_of(process);
  for (const Holder& holder : process.holders) {
    const std::string child = concat(printable(holder.name), " (pid ", holder.pid, ")");
    const std::string size = format_bytes(holder.bytes);
    findings.push_back(
        {.kind = "unreleased",
         .subject = subject,
         .bytes = holder.bytes,
         .summary = holder.pid == process.pid()
                        ? concat(child, " holds ", size, " that its ended parent had pinned")
                        : concat(subject.text(), " freed ", size, " that its forked child ", child,
                                 " still holds"),
         .evidence = {concat("Pid ", holder.pid, " maps it, and no process with a context does"),
                      "Outside pools that is an estimate: the child's own shared mapping can look "
                      "the same"},
         .advice = "It comes back when that child ends. Fork before pinning, start workers with "
                   "spawn, or allocate from a pool with fork=hide."});
  }
}

void examine_untracked(const Process& process, const std::vector<Survey>& looks,
                       Findings& findings) {
  std::vector<std::uint64_t> figures;
  for (const Survey& look : looks) {
    const Process* then = look.find(process.pid());
    if (then != nullptr && then->untracked_bytes()) figures.push_back(*then->untracked_bytes());
  }
  const std::uint64_t bytes = process.untracked_bytes().value_or(0);
  const bool grows =
      figures.size() > 2 &&
      std::adjacent_find(figures.begin(), figures.end(), std::greater_equal()) == figures.end();
  if (!grows && bytes < kWorthANotice) return;
  const Subject subject = subject_of(process);
  Finding finding{
      .kind = "untracked",
      .severity = grows ? Severity::problem : Severity::notice,
      .subject = subject,
      .bytes = bytes,
      .summary = concat(subject.text(), " has ", process.watch ? "" : "about ", format_bytes(bytes),
                        " pinned outside any pool", grows ? ", and that is growing" : ""),
      .evidence = {process.watch ? "Counted through CUPTI" : "An estimate from its mappings"},
      .advice = grows ? "Start it with `pinledger run --` to learn the line."
                      : "That is normal for a framework's own cache. To see whether it grows, use "
                        "`pinledger top` or a longer --watch."};
  if (grows) finding.evidence.push_back("It rose at every look, from " + format_bytes(figures[0]));
  if (process.watch) {
    finding.sites = process.watch->books.sites;
    std::erase_if(finding.sites, [](const profile::Site& site) {
      return !ledger::is_pinned_now(static_cast<ledger::WatchTag>(site.tag));
    });
    if (grows) finding.advice = "Free what these lines pin.";
  }
  findings.push_back(std::move(finding));
}

void examine_pins(const std::vector<Survey>& looks, Findings& findings) {
  const Survey& survey = looks.back();
  const std::uint64_t bytes = survey.pins ? survey.pins->unattributed.value_or(0) : 0;
  if (bytes < kWorthANotice) return;
  // A process that is ending loses its mappings before its pins.
  const bool cuda_may_run =
      survey.sees_only_some || std::any_of(looks.begin(), looks.end(), [](const Survey& look) {
        return look.count_of(&ProcessSample::has_context) > 0;
      });
  findings.push_back(
      {.kind = "unattributed",
       .severity = cuda_may_run ? Severity::notice : Severity::problem,
       .bytes = bytes,
       .summary = concat("No process explains about ", format_bytes(bytes), " of the node's pins",
                         cuda_may_run ? "" : ", and no CUDA process is left"),
       .evidence = {concat("The kernel counts ", format_bytes(survey.pins->total),
                           ", and processes explain ", format_bytes(survey.pins->total - bytes))},
       .advice = cuda_may_run
                     ? "cudaHostRegister of private memory shows only here, even once it is "
                       "unmapped. `pinledger run` names such calls. In a container, the "
                       "rest of the node shows here too."
                     : "Look for a process stuck in exit (state D or Z). If there is none, only "
                       "reloading the driver or a reboot frees them."});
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

/// One with no name stands for the node.
void examine_limit(const CgroupBooks& cgroup, const std::vector<Survey>& looks,
                   const os::System& system, Findings& findings) {
  const std::uint64_t kills = cgroup.oom_kills.value_or(0);
  const bool is_near = cgroup.limit && cgroup.room && *cgroup.room < *cgroup.limit / 10;
  if (!is_near && kills == 0) return;
  const std::string where = cgroup.name.empty() ? "The node"
                                                : concat("Cgroup ", printable(cgroup.name), " (",
                                                         printable(cgroup.workload), ")");
  Finding finding{.kind = "memory_limit",
                  .severity = is_near ? Severity::problem : Severity::notice,
                  .bytes = is_near ? *cgroup.limit - *cgroup.room : 0,
                  .summary = is_near ? concat(where, " has only ", format_bytes(*cgroup.room),
                                              " left of ", format_bytes(*cgroup.limit))
                                     : where + " has run out of memory before",
                  .advice = "Lower the budgets of its pools, or raise the limit."};
  if (kills > 0) finding.evidence.push_back("The OOM killer has struck " + counted(kills, "time"));
  if (cgroup.anonymous && cgroup.shared) {
    finding.evidence.push_back(concat("Pinned ", format_bytes(cgroup.pinned), ", anonymous ",
                                      format_bytes(*cgroup.anonymous), ", other shared ",
                                      format_bytes(*cgroup.shared)));
    const bool anonymous = *cgroup.anonymous >= *cgroup.shared;
    if (is_near && cgroup.pinned >= std::max(*cgroup.anonymous, *cgroup.shared)) {
      finding.summary += ", and pinned memory is the largest part";
    } else if (is_near) {
      finding.summary +=
          concat(". Pinned memory is not the cause: ", anonymous ? "anonymous" : "other shared",
                 " memory is the largest part");
      finding.advice = anonymous ? "Look at the ordinary memory of these processes."
                                 : "Look at /dev/shm and other tmpfs mounts.";
      if (anonymous) {
        const auto members = largest_members(cgroup, looks, system);
        finding.evidence.insert(finding.evidence.end(), members.begin(), members.end());
      }
    }
  }
  findings.push_back(std::move(finding));
}

void examine_sight(const Survey& survey, Findings& findings) {
  Finding finding{.kind = "blind",
                  .severity = Severity::notice,
                  .summary = "This report can't see everything",
                  .advice = "Run it as root on the node. `pinledger doctor` says more."};
  std::vector<std::string>& gaps = finding.evidence;
  if (!survey.procfs_readable()) gaps.emplace_back("Procfs can't be listed");
  if (!survey.pins) gaps.emplace_back("The kernel's pin counters can't be read");
  if (!survey.folder_readable) gaps.emplace_back("The ledger folder can't be read");
  if (const std::size_t count = survey.count_of(&ProcessSample::forbidden)) {
    gaps.push_back(concat("Processes that may use CUDA and can't be read: ", count));
  }
  std::uint64_t skipped = 0;
  for (const auto& [reason, count] : survey.skipped) skipped += count;
  if (skipped > 0) gaps.push_back(concat("Files named like ledgers that were left out: ", skipped));
  if (!gaps.empty()) findings.push_back(std::move(finding));
}

}  // namespace

Findings examine_node(const std::vector<Survey>& looks, const os::System& system) {
  const Survey& survey = looks.back();
  Findings findings;
  for (const Process& process : survey.processes) {
    for (const FoundLedger& found : process.ledgers) {
      examine_pool(subject_of(process), found.books, findings);
    }
    if (process.watch) examine_watch(subject_of(process), process.watch->books, false, findings);
    examine_holders(process, findings);
    examine_untracked(process, looks, findings);
  }
  examine_pins(looks, findings);
  for (const CgroupBooks& cgroup : survey.cgroups) examine_limit(cgroup, looks, system, findings);
  examine_limit(survey.node, looks, system, findings);
  examine_sight(survey, findings);
  sort_findings(findings);
  return findings;
}

}  // namespace pinledger::audit
