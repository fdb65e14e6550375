#include <fmt/format.h>

#include <cmath>
#include <deque>
#include <thread>

#include "audit/finding.hpp"
#include "base/text.hpp"
#include "exporter/command/commands.hpp"
#include "exporter/command/site_names.hpp"
#include "exporter/command/table.hpp"
#include "exporter/command/terminal.hpp"

namespace pinledger::exporter {
namespace {

/// Each process's change over the last minute, or since it was first seen.
class Growth {
 public:
  void observe(const audit::Survey& survey) {
    std::erase_if(series_, [&](const auto& entry) { return survey.find(entry.first) == nullptr; });
    const os::Clock::time_point now = os::Clock::now();
    for (const audit::Process& process : survey.processes) {
      auto& series = series_[process.pid()];
      series.emplace_back(now, in_use(process));
      while (series.size() > 2 && now - series[1].first >= std::chrono::minutes(1))
        series.pop_front();
    }
  }

  [[nodiscard]] std::string cell(os::Pid pid) const {
    const auto& series = series_.at(pid);
    const std::uint64_t first = series.front().second;
    const std::uint64_t last = series.back().second;
    if (series.size() < 2) return "-";
    if (first == last) return "0";
    return last > first ? concat("+", size_cell(last - first))
                        : concat("-", size_cell(first - last));
  }

 private:
  /// Without the free bytes, which hide a leak until the next slab is pinned.
  static std::uint64_t in_use(const audit::Process& process) {
    return minus_or_zero(total_bytes(process), process.sum_of(&Stats::free_bytes));
  }

  std::map<os::Pid, std::deque<std::pair<os::Clock::time_point, std::uint64_t>>> series_;
};

std::string bar_of(const audit::Process& process, std::uint64_t full_scale, std::size_t width) {
  const std::uint64_t aged = aged_bytes(process);
  const std::uint64_t free = process.sum_of(&Stats::free_bytes);
  const std::array<std::pair<char, std::uint64_t>, 5> parts{
      {{'!', process.unreleased_bytes().value_or(0)},
       {'#', aged},
       {'=', minus_or_zero(process.sum_of(&Stats::reserved_bytes), aged + free)},
       {'.', free},
       {'~', process.untracked_bytes().value_or(0)}}};
  std::string bar;
  double reached = 0;
  for (const auto& [mark, bytes] : parts) {
    reached +=
        static_cast<double>(bytes) / static_cast<double>(std::max<std::uint64_t>(full_scale, 1));
    bar.resize(
        static_cast<std::size_t>(std::lround(std::min(reached, 1.0) * static_cast<double>(width))),
        mark);
  }
  return bar;
}

std::string largest_tag(const audit::Process& process) {
  ledger::TagRow largest;
  for (const audit::FoundLedger& found : process.ledgers) {
    for (const ledger::TagRow& tag : found.books.tags) {
      if (tag.live_bytes > largest.live_bytes) largest = tag;
    }
  }
  return name_cell(largest.name.view(), 16);
}

/// With no `columns` there are no bars.
std::vector<std::string> table_of(const audit::Survey& survey, const Growth& growth,
                                  std::optional<std::size_t> columns) {
  const bool wide = columns.value_or(SIZE_MAX) >= 130;
  const auto processes = largest_first(survey);
  std::vector<Row> rows{
      {"PID", "PROCESS", "RESERVED", "LIVE", "UNTRACKED", "UNRELEASED", "GROWTH"}};
  if (wide) rows[0].insert(rows[0].end(), {"AGED", "TOP TAG", "WORKLOAD"});
  for (const audit::Process* process : processes) {
    const auto in_pools = [&](std::uint64_t bytes) {
      return process->ledgers.empty() ? "-" : size_cell(bytes);
    };
    Row& row = rows.emplace_back(
        Row{std::to_string(process->pid()), name_cell(process->name, 15),
            in_pools(process->sum_of(&Stats::reserved_bytes)),
            in_pools(process->sum_of(&Stats::live_bytes)), untracked_cell(*process),
            size_cell(process->unreleased_bytes()), growth.cell(process->pid())});
    if (wide)
      row.insert(row.end(), {in_pools(aged_bytes(*process)), largest_tag(*process),
                             name_cell(process->workload.name)});
  }
  for (Row& row : rows) row.emplace_back(columns ? "|" : "");
  std::vector<std::string> lines = lay_out(rows, wide ? "><>>>>>><<<" : "><>>>>><");
  const std::size_t width = minus_or_zero(columns.value_or(0), lines[0].size());
  for (std::size_t i = 0; i < processes.size(); ++i) {
    lines[i + 1] += bar_of(*processes[i], total_bytes(*processes[0]), width);
  }
  if (processes.empty()) lines.emplace_back("No process uses CUDA or has a ledger.");
  return lines;
}

/// The report's verdicts, in a line each.
std::vector<std::string> leaks_in(const audit::Survey& survey, const audit::SiteNamer& namer) {
  audit::Findings findings;
  for (const audit::Process& process : survey.processes) {
    for (const audit::FoundLedger& found : process.ledgers) {
      examine_pool(subject_of(process), found.books, findings, namer);
    }
    if (process.watch) examine_watch(subject_of(process), process.watch->books, findings, namer);
  }
  sort_findings(findings);
  std::vector<std::string> lines;
  for (const audit::Finding& finding : findings) {
    if (!finding.verdict || !finding.subject) continue;
    lines.push_back(
        fmt::format("{} in pid {}: {}, and {} more an hour, from {}",
                    finding.severity == audit::Finding::Severity::problem ? "LEAK" : "Growth",
                    finding.subject->pid, format_bytes(finding.bytes),
                    format_bytes(finding.verdict->bytes_per_hour),
                    finding.line.empty() ? "a line that is not known yet" : finding.line));
  }
  return lines;
}

}  // namespace

int top(const os::System& system, const TopOptions& options) {
  const auto interval = std::chrono::milliseconds(std::lround(options.interval_seconds * 1000));
  std::optional<Terminal> terminal;
  if (Terminal::is_present()) terminal.emplace();
  Growth growth;
  const audit::SiteNamer namer = remembering_namer(system);
  for (unsigned left = options.count.value_or(terminal ? UINT32_MAX : 1); left-- > 0;) {
    const audit::Survey survey = audit::take_survey(system, {});
    growth.observe(survey);
    std::vector<std::string> lines = describe_node(survey);
    // They stand above the table, which may be longer than the screen.
    constexpr std::size_t kMostLeaksOnScreen = 5;
    std::vector<std::string> leaks = leaks_in(survey, namer);
    if (terminal && leaks.size() > kMostLeaksOnScreen) {
      leaks[kMostLeaksOnScreen - 1] =
          concat("`pinledger report` lists ", leaks.size() - kMostLeaksOnScreen + 1, " more.");
      leaks.resize(kMostLeaksOnScreen);
    }
    lines.insert(lines.end(), leaks.begin(), leaks.end());
    if (terminal)
      lines.emplace_back(
          "Bars: ! unreleased, # aged, = in use, . free, ~ untracked. GROWTH: last minute.");
    lines.emplace_back();
    const std::size_t heading = lines.size();
    const auto table =
        table_of(survey, growth, terminal ? std::optional(Terminal::size().columns) : std::nullopt);
    lines.insert(lines.end(), table.begin(), table.end());
    if (terminal) {
      Terminal::draw(lines, heading);
      if (!terminal->wait(interval)) break;
    } else {
      print(fmt::format("{}\n{}", fmt::join(lines, "\n"), left > 0 ? "\n" : ""));
      if (left > 0) std::this_thread::sleep_for(interval);
    }
  }
  return 0;
}

}  // namespace pinledger::exporter
