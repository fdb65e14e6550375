#include "audit/line_leaks.hpp"
#include "exporter/collectors.hpp"

namespace pinledger::exporter {
namespace {

constexpr Metric kLines{"pinledger_leaking_lines",
                        "How many lines the pool has found to be leaking."};
constexpr Metric kLeaked{"pinledger_leaked_bytes", "Memory that a leaking line has piled up."};
constexpr Metric kTimeLeft{"pinledger_leak_time_left_seconds",
                           "How long until the pool's leaks hit a budget or a memory limit."};

/// The end of a path says most. Families mends a character that is cut in two.
std::string as_label(std::string_view line) {
  constexpr std::size_t kLongest = 127;
  return line.size() <= kLongest ? std::string(line)
                                 : "..." + std::string(line.substr(line.size() - kLongest + 3));
}

void collect_leaks_of(const audit::Process& process, const ledger::Books& books,
                      const audit::SiteNamer& namer, Families& out) {
  const Labels labels = labels_of(process, books);
  std::vector<audit::LineLeak> leaks = leaks_by_line(subject_of(process), books, namer);
  std::erase_if(leaks, [](const audit::LineLeak& leak) {
    return leak.verdict.stage != profile::Verdict::Stage::leaking;
  });
  out.add(kLines, labels, leaks.size());
  for (const audit::LineLeak& leak : leaks) {
    out.add(kLeaked, labels + Labels{{"line", as_label(leak.line)}, {"tag", leak.tag}}, leak.bytes);
  }
  if (!leaks.empty() && leaks.front().verdict.seconds_left != profile::Verdict::kUnknown) {
    out.add(kTimeLeft, labels, leaks.front().verdict.seconds_left);
  }
}

}  // namespace

void collect_leaks(const audit::Survey& survey, const audit::SiteNamer& namer, Families& out) {
  for (const audit::Process& process : survey.processes) {
    for (const audit::FoundLedger& found : process.ledgers) {
      if (found.books.pool.judges_sites != 0) collect_leaks_of(process, found.books, namer, out);
    }
    if (process.watch && process.watch->books.pool.judges_sites != 0) {
      collect_leaks_of(process, process.watch->books, namer, out);
    }
  }
}

}  // namespace pinledger::exporter
