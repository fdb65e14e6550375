#include "exporter/command/json.hpp"
#include "exporter/command/report.hpp"

namespace pinledger::exporter {
namespace {

constexpr int kFormatVersion = 1;

Json describe_site(const audit::Subject& subject, const profile::Site& site,
                   Symbolizer& symbolizer) {
  Json json = object({}, {{"live_bytes", site.live_bytes},
                          {"aged_bytes", site.aged_bytes},
                          {"live_blocks", site.live_blocks},
                          {"error_bytes", site.error_bytes}});
  json["stack"] = array(symbolizer.lines_of(subject, *site.stack), [](const SourceLine& line) {
    return object({{line.is_producer ? "producer" : "function", line.function},
                   {"file", line.file},
                   {"module", line.module}},
                  {{"line", only_if(line.line > 0, line.line)},
                   {"offset", only_if(!line.module.empty(), line.offset)}});
  });
  return json;
}

Json describe_verdict(const profile::Verdict& verdict) {
  const auto known = [](std::uint64_t figure) {
    return only_if(figure != profile::Verdict::kUnknown, figure);
  };
  return object({}, {{"bytes_per_hour", verdict.bytes_per_hour},
                     {"began_unix_ms", verdict.began_unix_ms},
                     {"last_seen_unix_ms", verdict.last_held_unix_ms},
                     {"room_bytes", known(verdict.room_bytes)},
                     {"seconds_left", known(verdict.seconds_left)}});
}

}  // namespace

Json identify(const audit::Subject& subject) {
  return object({{"process", subject.name}, {"workload", subject.workload}, {"rank", subject.rank}},
                {{"pid", subject.pid}});
}

Json describe_pool(const audit::Subject& subject, const ledger::Books& books,
                   Symbolizer& symbolizer) {
  const Stats& stats = books.stats;
  Json json = object(
      {{"pool", books.pool.name.view()}},
      {{"reserved_bytes", stats.reserved_bytes},
       {"live_bytes", stats.live_bytes},
       {"padding_bytes", stats.padding_bytes},
       {"pending_bytes", stats.pending_bytes},
       {"free_bytes", stats.free_bytes},
       {"inherited_bytes", books.pool.inherited_bytes},
       {"drift_bytes", books.pool.drift_bytes},
       {"unreleased_bytes", stats.unreleased_bytes},
       {"omitted_sites", books.pool.omitted_sites},
       {"omitted_slabs", books.pool.omitted_slabs},
       {"budget_bytes",
        only_if(books.pool.watched == 0 && stats.budget_bytes != kUnlimited, stats.budget_bytes)}});
  json["tags"] = array(books.tags, [](const ledger::TagRow& tag) {
    Json entry = object({{"tag", tag.name.view()}}, {{"live_bytes", tag.live_bytes},
                                                     {"aged_bytes", tag.aged_bytes},
                                                     {"live_blocks", tag.live_blocks}});
    entry["long_lived"] = tag.long_lived != 0;
    return entry;
  });
  json["sites"] = array(books.sites, [&](const profile::Site& site) {
    Json entry = object({{"tag", books.tags[site.tag].name.view()}}, {});
    entry.update(describe_site(subject, site, symbolizer));
    return entry;
  });
  return json;
}

Json begin_report(const audit::Findings& findings, Symbolizer& symbolizer) {
  Json json{{"format_version", kFormatVersion}};
  json["findings"] = array(findings, [&](const audit::Finding& finding) {
    Json entry = object({{"kind", finding.kind},
                         {"severity", name_of(finding.severity)},
                         {"summary", finding.summary},
                         {"advice", finding.advice},
                         {"pool", finding.pool},
                         {"tag", finding.tag},
                         {"line", finding.line}},
                        {{"bytes", finding.bytes}});
    if (finding.subject) entry.update(identify(*finding.subject));
    if (finding.verdict) entry["growth"] = describe_verdict(*finding.verdict);
    entry["evidence"] = finding.evidence;
    const std::size_t shown = std::min(finding.sites.size(), finding.sites_shown);
    entry["sites"] = array(std::span(finding.sites).first(shown), [&](const profile::Site& site) {
      return describe_site(*finding.subject, site, symbolizer);
    });
    return entry;
  });
  return json;
}

}  // namespace pinledger::exporter
