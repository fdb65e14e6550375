#include <fmt/format.h>

#include "base/text.hpp"
#include "exporter/command/finding_text.hpp"
#include "exporter/command/report.hpp"
#include "exporter/command/table.hpp"

namespace pinledger::exporter {
namespace {

Row row_of(const audit::Process& process, const audit::ResidencyCache& residency) {
  std::optional<std::uint64_t> resident = 0;
  for (const audit::FoundLedger& found : process.ledgers) {
    const auto reading = residency.find(found);
    resident = resident && reading ? std::optional(*resident + reading->bytes) : std::nullopt;
  }
  const auto in_pools = [&](std::optional<std::uint64_t> bytes) {
    return process.ledgers.empty() ? "" : size_cell(bytes);
  };
  return {std::to_string(process.pid()),
          name_cell(process.name),
          name_cell(process.workload.name),
          in_pools(process.sum_of(&Stats::reserved_bytes)),
          in_pools(resident),
          in_pools(process.sum_of(&Stats::live_bytes)),
          in_pools(aged_bytes(process)),
          untracked_cell(process),
          size_cell(process.unreleased_bytes())};
}

std::string cgroup_table(const audit::Survey& survey) {
  if (survey.cgroups.empty()) return {};
  std::vector<Row> rows{
      {"LIMIT", "ROOM", "PINNED", "SHARED", "ANONYMOUS", "CACHE", "OOM KILLS", "CGROUP"}};
  for (const audit::CgroupBooks& cgroup : survey.cgroups) {
    rows.push_back({size_cell(cgroup.limit), size_cell(cgroup.room), size_cell(cgroup.pinned),
                    size_cell(cgroup.shared), size_cell(cgroup.anonymous), size_cell(cgroup.cache),
                    cgroup.oom_kills ? std::to_string(*cgroup.oom_kills) : "-",
                    printable(cgroup.name)});
  }
  return paragraph(lay_out(rows, ">>>>>>><"));
}

}  // namespace

std::string to_text(const NodeReport& report, Symbolizer& symbolizer) {
  std::vector<Row> rows{{"PID", "PROCESS", "WORKLOAD", "RESERVED", "RESIDENT", "LIVE", "AGED",
                         "UNTRACKED", "UNRELEASED"}};
  LargestSites sites(symbolizer);
  for (const audit::Process* process : largest_first(report.survey)) {
    rows.push_back(row_of(*process, report.residency));
    for (const audit::FoundLedger& found : process->ledgers)
      sites.add(subject_of(*process), found.books);
  }
  return paragraph(describe_node(report.survey)) +
         (rows.size() > 1 ? paragraph(lay_out(rows, "><<>>>>>>")) : "") +
         cgroup_table(report.survey) + sites.text() + to_text(report.findings, symbolizer);
}

std::string to_text(const RecordReport& report, Symbolizer& symbolizer) {
  std::vector<Row> rows{
      {"PID", "PROCESS", "POOL", "FATE", "LAST WRITTEN", "RESERVED", "LIVE", "ROOM", "LIMIT"}};
  LargestSites sites(symbolizer);
  for (const audit::Record& record : report.records.records) {
    const ledger::Moment& last = record.books.history.back();
    rows.push_back(
        {std::to_string(record.subject.pid), name_cell(record.subject.name),
         record.books.pool.watched != 0 ? "(run)" : name_cell(record.books.pool.name.view()),
         std::string(name_of(record.fate)), format_time(last.unix_ms),
         size_cell(last.reserved_bytes), size_cell(last.live_bytes),
         size_cell(ledger::Moment::known(last.room_bytes)), size_cell(last.limit_bytes)});
    sites.add(record.subject, record.books);
  }
  return paragraph(lay_out(rows, "><<<<>>>>")) + sites.text() +
         to_text(report.findings, symbolizer);
}

}  // namespace pinledger::exporter
