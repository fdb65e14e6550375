#include "exporter/command/finding_text.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "exporter/command/report.hpp"

namespace pinledger::exporter {
namespace {

constexpr std::size_t kFramesShown = 8;

/// All the sites of one tag whose stacks read the same.
struct Place {
  std::uint32_t tag = 0;
  std::vector<std::string> lines;
  std::uint64_t live_bytes = 0;
  std::uint64_t aged_bytes = 0;
  std::uint64_t live_blocks = 0;
  std::optional<std::uint64_t> error_bytes = 0;
};

/// The user's own frames, with each run of other frames folded into a count. A stack with none of
/// the user's is shown as it is.
std::vector<std::string> fold(std::span<const SourceLine> frames, std::size_t most) {
  const bool has_own = std::ranges::any_of(frames, is_users_own);
  std::vector<std::string> lines;
  std::size_t folded = 0;
  for (const SourceLine& frame : frames) {
    if (has_own && !is_users_own(frame)) {
      ++folded;
      continue;
    }
    const bool is_first = lines.empty();
    if (!is_first && folded > 0)
      lines.push_back(concat("(", counted(folded, "frame"), " in libraries)"));
    lines.push_back(describe(frame));
    if (is_first && has_own && frames.front().is_producer)
      lines.push_back(describe(frames.front()));
    folded = 0;
  }
  lines.resize(std::min(lines.size(), most));
  return lines;
}

/// Largest first, by the first `frames` of each stack.
std::vector<Place> places_of(const audit::Subject& subject, const std::vector<profile::Site>& sites,
                             std::size_t frames, Symbolizer& symbolizer) {
  std::vector<Place> places;
  for (const profile::Site& site : sites) {
    std::vector<std::string> lines =
        fold(symbolizer.lines_of(subject, *site.stack, frames), frames);
    auto place = std::find_if(places.begin(), places.end(), [&](const Place& other) {
      return other.tag == site.tag && other.lines == lines;
    });
    if (place == places.end()) place = places.insert(place, {site.tag, std::move(lines)});
    place->live_bytes += site.live_bytes;
    place->aged_bytes += site.aged_bytes;
    place->live_blocks += site.live_blocks;
    place->error_bytes = place->error_bytes && site.error_bytes
                             ? std::optional(*place->error_bytes + *site.error_bytes)
                             : std::nullopt;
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

}  // namespace

std::string paragraph(const std::vector<std::string>& lines) {
  return lines.empty() ? "" : fmt::format("{}\n\n", fmt::join(lines, "\n"));
}

void LargestSites::add(const audit::Subject& subject, const ledger::Books& books) {
  if (books.pool.watched != 0) return;
  for (const Place& place : places_of(subject, books.sites, 1, symbolizer_)) {
    rows_.emplace(place.live_bytes,
                  Row{std::to_string(subject.pid), name_cell(books.pool.name.view()),
                      name_cell(books.tags[place.tag].name.view()), size_cell(place.live_bytes),
                      size_cell(place.error_bytes), size_cell(place.aged_bytes),
                      place.lines.empty() ? "-" : place.lines[0]});
  }
}

std::string LargestSites::text() const {
  constexpr std::size_t kMostShown = 5;
  if (rows_.empty()) return {};
  std::vector<Row> rows{
      {"PID", "POOL", "TAG", "LIVE", "+/-", "AGED", "ALLOCATED AT (largest, by samples)"}};
  for (const auto& [bytes, row] : rows_) {
    if (rows.size() > kMostShown) break;
    rows.push_back(row);
  }
  return paragraph(lay_out(rows, "><<>>><"));
}

std::string to_text(const audit::Findings& findings, Symbolizer& symbolizer) {
  std::string text;
  std::size_t problems = 0;
  for (const audit::Finding& finding : findings) {
    text += describe(finding, symbolizer);
    problems += finding.severity == audit::Finding::Severity::problem ? 1 : 0;
  }
  return text + (problems > 0 ? counted(problems, "problem") : "No problem") + " found.\n";
}

}  // namespace pinledger::exporter
