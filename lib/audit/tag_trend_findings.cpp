// Leaks in the ledgers and records of pools that judged only their tags.
#include "audit/finding.hpp"
#include "base/text.hpp"

namespace pinledger::audit {
namespace {

using ledger::GrowthTrend;

std::string describe(const GrowthTrend& trend) {
  return concat("rose ", trend.rises, " times in ", format_duration(trend.milliseconds), ", by ",
                format_bytes(trend.bytes));
}

/// Those that grew after the middle of the trend, which is well after what was loaded at its start.
std::vector<profile::Site> sites_behind(const GrowthTrend& trend,
                                        std::vector<profile::Site> sites) {
  std::uint64_t end = 0;
  for (const profile::Site& site : sites) end = std::max(end, site.last_high_unix_ms);
  return grown_since(minus_or_zero(end, trend.milliseconds / 2), std::move(sites));
}

std::optional<Finding> examine_tag(const ledger::Books& books, std::size_t index) {
  const ledger::TagRow& tag = books.tags[index];
  const std::string name = in_quotes(tag.name.view());
  const std::string live =
      concat(format_bytes(tag.live_bytes), " is live in ", counted(tag.live_blocks, "block"));
  if (tag.aged_trend.rises >= GrowthTrend::kRisesOfALeak) {
    std::vector<profile::Site> aged = sites_of(books, index);
    std::erase_if(aged, [](const profile::Site& site) { return site.aged_bytes == 0; });
    Finding finding{
        .kind = "forgotten_free",
        .bytes = tag.aged_bytes,
        .summary = concat("keeps ever more old blocks in tag ", name),
        .evidence = {concat(live, ", and ", format_bytes(tag.aged_bytes), " of that is older than ",
                            format_duration(books.pool.leak_age_ms)),
                     "The aged bytes " + describe(tag.aged_trend)},
        .advice = "Free these blocks. If they are meant to be kept, give them a long-lived tag.",
        .sites = sites_behind(tag.aged_trend, std::move(aged))};
    if (finding.sites.empty()) finding.advice += " The ledger has no stack of these blocks.";
    return finding;
  }
  if (tag.long_lived != 0 || tag.live_trend.rises < GrowthTrend::kRisesOfALeak) return std::nullopt;
  return Finding{
      .kind = "growing_tag",
      .severity = Finding::Severity::notice,
      .bytes = tag.live_bytes,
      .summary = concat("is growing in tag ", name, ", but it is too early to call that a leak"),
      .evidence = {live, "The live bytes " + describe(tag.live_trend)},
      .advice = concat("Look again after three times the leak_age of ",
                       format_duration(books.pool.leak_age_ms), "."),
      .sites = sites_behind(tag.live_trend, sites_of(books, index))};
}

}  // namespace

Findings examine_tag_trends(const ledger::Books& books) {
  Findings findings;
  for (std::size_t tag = 0; tag < books.tags.size(); ++tag) {
    if (auto finding = examine_tag(books, tag)) {
      finding->tag = printable(books.tags[tag].name.view());
      findings.push_back(std::move(*finding));
    }
  }
  return findings;
}

}  // namespace pinledger::audit
