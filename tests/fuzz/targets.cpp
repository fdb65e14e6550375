#include "fuzz/targets.hpp"

#include <fcntl.h>

#include "api/options.hpp"
#include "audit/postmortem.hpp"
#include "base/text.hpp"
#include "bench/trace.hpp"
#include "exporter/collectors.hpp"
#include "ledger/reader.hpp"
#include "os/file_lock.hpp"
#include "os/memory_limits.hpp"
#include "pinledger/error.hpp"
#include "support/temp_dir.hpp"

namespace pinledger::fuzz {
namespace {

const test::TempDir& folder() {
  static const test::TempDir kFolder;
  return kFolder;
}

void require_printable(const audit::Findings& findings) {
  for (const audit::Finding& finding : findings) {
    std::string text = finding.summary + finding.advice + finding.pool + finding.tag;
    for (const std::string& line : finding.evidence) text += line;
    if (printable(text) != text) std::abort();
  }
}

void use_survey(const audit::Survey& survey, const os::System& system) {
  exporter::Families families;
  exporter::collect_pools(survey, families);
  exporter::collect_events(survey, families);
  exporter::collect_processes(survey, families);
  exporter::collect_cgroups(survey, families);
  exporter::collect_node(survey, 0, families);
  require_printable(audit::examine_node({survey}, system));
}

/// The input is a whole file if it starts as one does. Otherwise it is the books, which get a
/// header and a checksum, since no fuzzer would find those.
std::string write_file(std::string_view input, ledger::FileKind kind) {
  const std::string name = concat("files/", ledger::prefix_of(kind), "7");
  const ledger::Header header{.magic = ledger::magic_of(kind),
                              .pid = 7,
                              .page_bytes = sizeof(ledger::PageHeading) + input.size()};
  const ledger::PageHeading heading{static_cast<std::uint32_t>(input.size()),
                                    ledger::checksum(input)};
  std::string file(input);
  if (!input.starts_with("PIN")) {
    file = std::string(reinterpret_cast<const char*>(&header), sizeof header) +
           std::string(reinterpret_cast<const char*>(&heading), sizeof heading) + file;
    file.resize(header.file_bytes());
  }
  folder().write(name, file);
  return folder().path(name);
}

void read_ledger(std::string_view input) {
  const os::File alive = os::File::open(write_file(input, ledger::FileKind::ledger), O_RDWR);
  os::try_lock(alive, ledger::kLivenessByte, os::Lock::shared);
  const os::System system{.procfs = folder().path("none")};
  use_survey(audit::take_survey(system, {folder().path("files"), ledger::Detail::with_sites}),
             system);
}

void read_record(std::string_view input) {
  require_printable(
      audit::examine_records(audit::read_records(write_file(input, ledger::FileKind::record))));
}

/// The input is these files, with a form feed after each.
void read_procfs(std::string_view input) {
  for (const char* name :
       {"proc/7/maps", "proc/8/maps", "proc/7/status", "proc/7/cgroup", "proc/7/environ",
        "proc/7/comm", "proc/vmstat", "proc/meminfo", "sys/fs/cgroup/memory.max",
        "sys/fs/cgroup/memory.current", "sys/fs/cgroup/memory.stat"}) {
    folder().write(name, take_until(input, '\f'));
  }
  // The mount point is ours, so that no input can lead out of the folder.
  const std::string_view root = take_word(input);
  folder().write("proc/self/mountinfo", concat("1 2 0:3 ", root.substr(0, root.find('\n')),
                                               " /sys/fs/cgroup rw - cgroup2 x rw\n"));
  const os::System system{folder().path("proc"), folder().path("sys")};
  use_survey(audit::take_survey(system, {folder().path("none")}), system);
}

void read_options(std::string_view input) try {
  std::ignore = detail::resolve_settings(detail::parse_settings(input), {});
} catch (const Error& error) {
  if (error.status() != PINLEDGER_BAD_OPTION || printable(error.what()) != error.what()) throw;
}

void read_trace(std::string_view input) try {
  const bench::Trace trace = bench::parse_trace(input);
  std::vector<bool> live(trace.blocks);
  for (const bench::Trace::Step& step : trace.steps) {
    if (live.at(step.block) == step.allocates) std::abort();
    live[step.block] = step.allocates;
  }
} catch (const std::runtime_error& error) {
  if (!std::string_view(error.what()).starts_with("line ")) throw;
}

}  // namespace

const std::map<std::string_view, Target>& targets() {
  static const std::map<std::string_view, Target> kTargets{{"ledger", read_ledger},
                                                           {"record", read_record},
                                                           {"procfs", read_procfs},
                                                           {"options", read_options},
                                                           {"trace", read_trace}};
  return kTargets;
}

}  // namespace pinledger::fuzz
