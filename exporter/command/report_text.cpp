#include <fmt/format.h>

#include "base/text.hpp"
#include "exporter/command/report.hpp"
#include "exporter/command/table.hpp"

namespace pinledger::exporter {
namespace {

constexpr std::size_t kFramesShown = 8;

std::string paragraph(const std::vector<std::string>& lines) {
  return lines.empty() ? "" : fmt::format("{}\n\n", fmt::join(lines, "\n"));
}

/// All the sites of one tag whose stacks read the same.
struct Place {
  std::uint32_t tag = 0;
  std::vector<std::string> lines;
  std::uint64_t live_bytes = 0;
  std::uint64_t aged_bytes = 0;
  std::uint64_t live_blocks = 0;
};

/// Largest first, by the first `frames` of each stack.
std::vector<Place> places_of(const audit::Subject& subject, const std::vector<profile::Site>& sites,
                             std::size_t frames, Symbolizer& symbolizer) {
  std::vector<Place> places;
  for (const profile::Site& site : sites) {
    std::vector<std::string> lines;
    for (const SourceLine& line : symbolizer.lines_of(subject, *site.stack, frames)) {
      lines.push_back(describe(line));
    }
    auto place = std::find_if(places.begin(), places.end(), [&](const Place& other) {
      return other.tag == site.tag && other.lines == lines;
    });
    if (place == places.end()) place = places.insert(place, {site.tag, std::move(lines)});
    place->live_bytes += site.live_bytes;
    place->aged_bytes += site.aged_bytes;
    place->live_blocks += site.live_blocks;
  }
  std::stable_sort(places.begin(), places.end(),
                   [](const Place& a, const Place& b) { return a.live_bytes > b.live_bytes; });
  return places;
}

std::string describe_sites(const audit::Finding& finding, Symbolizer& symbolizer) {
  if (!finding.subject) return {};
  std::vector<Place> places = places_of(*finding.subject, finding.sites, kFramesShown, symbolizer);
  places.resize(std::min(places.size(), finding.sites_shown));
  std::string text;
  for (const Place& place : places) {
    text += fmt::format("  - {} in {} from\n", format_bytes(place.live_bytes),
                        counted(place.live_blocks, "block"));
    for (const std::string& line : place.lines) text += fmt::format("      {}\n", line);
  }
  return text;
}

std::string describe(const audit::Finding& finding, Symbolizer& symbolizer) {
  std::string text =
      fmt::format("{} ({}): {}.\n",
                  finding.severity == audit::Finding::Severity::problem ? "PROBLEM" : "Notice",
                  finding.kind, finding.summary);
  for (const std::string& evidence : finding.evidence) text += fmt::format("  - {}.\n", evidence);
  return text + describe_sites(finding, symbolizer) +
         fmt::format("  What to do: {}\n\n", finding.advice);
}

/// The lines that have allocated most in all the books.
class LargestSites {
 public:
  explicit LargestSites(Symbolizer& symbolizer) : symbolizer_(symbolizer) {}

  void add(const audit::Subject& subject, const ledger::Books& books) {
    if (books.pool.watched != 0) return;
    for (const Place& place : places_of(subject, books.sites, 1, symbolizer_)) {
      rows_.emplace(place.live_bytes,
                    Row{std::to_string(subject.pid), name_cell(books.pool.name.view()),
                        name_cell(books.tags[place.tag].name.view()), size_cell(place.live_bytes),
                        size_cell(place.aged_bytes), place.lines.empty() ? "-" : place.lines[0]});
    }
  }

  [[nodiscard]] std::string text() const {
    constexpr std::size_t kMostShown = 5;
    if (rows_.empty()) return {};
    std::vector<Row> rows{
        {"PID", "POOL", "TAG", "LIVE", "AGED", "ALLOCATED AT (largest, by samples)"}};
    for (const auto& [bytes, row] : rows_) {
      if (rows.size() > kMostShown) break;
      rows.push_back(row);
    }
    return paragraph(lay_out(rows, "><<>><"));
  }

 private:
  Symbolizer& symbolizer_;
  std::multimap<std::uint64_t, Row, std::greater<>> rows_;
};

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

std::string to_text(const audit::Findings& findings, Symbolizer& symbolizer) {
  std::string text;
  std::size_t problems = 0;
  for (const audit::Finding& finding : findings) {
    text += describe(finding, symbolizer);
    problems += finding.severity == audit::Finding::Severity::problem ? 1 : 0;
  }
  return text + (problems > 0 ? counted(problems, "problem") : "No problem") + " found.\n";
}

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
