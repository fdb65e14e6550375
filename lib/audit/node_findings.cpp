// Findings that need the kernel's view as well as the books.
#include "audit/finding.hpp"
#include "base/text.hpp"
#include "ledger/watch_tags.hpp"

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
  // Its own verdict rests on its whole life, and not on a few looks.
  const bool is_judged = process.watch && process.watch->books.pool.judges_sites != 0;
  const Subject subject = subject_of(process);
  Finding finding{
      .kind = "untracked",
      .severity = grows && !is_judged ? Severity::problem : Severity::notice,
      .subject = subject,
      .bytes = bytes,
      .summary = concat(subject.text(), " has ", process.watch ? "" : "about ", format_bytes(bytes),
                        " pinned outside any pool", grows ? ", and that is growing" : ""),
      .evidence = {process.watch ? "Counted call by call" : "An estimate from its mappings"},
      .advice = grows ? "Start it with `pinledger run --` to learn the line."
                      : "That is normal for a framework's own cache. To see whether it grows, use "
                        "`pinledger top` or a longer --watch."};
  if (grows) finding.evidence.push_back("It rose at every look, from " + format_bytes(figures[0]));
  if (process.watch) {
    finding.sites = process.watch->books.sites;
    std::erase_if(finding.sites, [](const profile::Site& site) {
      return !ledger::is_pinned_now(static_cast<ledger::WatchTag>(site.tag));
    });
    if (grows) finding.advice = "If that goes on, free what these lines pin.";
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

void examine_visibility(const Survey& survey, Findings& findings) {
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

Findings examine_node(const std::vector<Survey>& looks, const os::System& system,
                      const SiteNamer& namer) {
  const Survey& survey = looks.back();
  Findings findings;
  for (const Process& process : survey.processes) {
    for (const FoundLedger& found : process.ledgers) {
      examine_pool(subject_of(process), found.books, findings, namer);
    }
    if (process.watch) examine_watch(subject_of(process), process.watch->books, findings, namer);
    examine_holders(process, findings);
    examine_untracked(process, looks, findings);
  }
  examine_pins(looks, findings);
  examine_limits(looks, system, findings);
  examine_visibility(survey, findings);
  sort_findings(findings);
  return findings;
}

}  // namespace pinledger::audit
