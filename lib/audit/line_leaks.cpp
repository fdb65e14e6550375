#include "audit/line_leaks.hpp"

#include "base/text.hpp"

namespace pinledger::audit {
namespace {

using profile::Verdict;

void join(LineLeak& line, const profile::Leak& leak) {
  Verdict& verdict = line.verdict;
  if (!line.sites.empty()) {
    verdict.bytes_per_hour += leak.verdict.bytes_per_hour;
    verdict.began_unix_ms = std::min(verdict.began_unix_ms, leak.verdict.began_unix_ms);
    verdict.last_held_unix_ms = std::max(verdict.last_held_unix_ms, leak.verdict.last_held_unix_ms);
    verdict.tags = std::max(verdict.tags, leak.verdict.tags);
    if (leak.site.tag == line.sites.front().tag) {
      verdict.bytes_in_main_tag += leak.verdict.bytes_in_main_tag;
    } else {
      verdict.tags = std::max(verdict.tags, 2U);
    }
  }
  line.bytes += leak.site.live_bytes;
  line.blocks += leak.site.live_blocks;
  // An upper bound, since the errors of separate samples partly cancel.
  line.error_bytes += leak.site.error_bytes.value_or(0);
  line.sites.push_back(leak.site);
}

}  // namespace

std::vector<LineLeak> leaks_by_line(const Subject& subject, const ledger::Books& books,
                                    const SiteNamer& namer) {
  std::vector<LineLeak> lines;
  // The books have the worst first, so a line takes the stage of its first stack.
  for (const profile::Leak& leak : books.leaks) {
    std::string name = namer(subject, *leak.site.stack);
    auto line = std::ranges::find(lines, name, &LineLeak::line);
    if (line == lines.end()) {
      line = lines.emplace(line);
      line->line = std::move(name);
      line->verdict = leak.verdict;
    }
    const auto is_over = [](const Verdict& verdict) {
      return verdict.stage == Verdict::Stage::over;
    };
    if (is_over(leak.verdict) == is_over(line->verdict)) join(*line, leak);
  }
  for (LineLeak& line : lines) {
    // Only a clear main tag is named, so that an alert's labels don't keep changing.
    const bool has_main_tag = line.verdict.bytes_in_main_tag / 3 >= line.bytes / 4;
    if (has_main_tag) line.tag = printable(books.tags.at(line.sites.front().tag).name.view());
    // The tags of a watched program's books are kinds of call, which its author has never seen.
    if (books.pool.watched != 0) line.tag = "untagged";
    profile::sort_largest_first(line.sites);
  }
  return lines;
}

}  // namespace pinledger::audit
