// Keys are never removed or given another meaning. A figure that can't be read has no key.
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "exporter/command/report.hpp"

namespace pinledger::exporter {
namespace {

using Json = nlohmann::ordered_json;
using Figures = std::initializer_list<std::pair<const char*, std::optional<std::uint64_t>>>;
using Texts = std::initializer_list<std::pair<const char*, std::string_view>>;

constexpr int kFormatVersion = 1;

/// Leaves out empty texts and absent figures.
Json object(Texts texts, Figures figures) {
  Json json = Json::object();
  for (const auto& [key, text] : texts) {
    if (!text.empty()) json[key] = printable(text);
  }
  for (const auto& [key, figure] : figures) {
    if (figure) json[key] = *figure;
  }
  return json;
}

template <class Items, class Convert>
Json array(const Items& items, Convert convert) {
  Json json = Json::array();
  for (const auto& item : items) json.push_back(convert(item));
  return json;
}

std::optional<std::uint64_t> only_if(bool known, std::uint64_t figure) {
  return known ? std::optional(figure) : std::nullopt;
}

Json identify(const audit::Subject& subject) {
  return object({{"process", subject.name}, {"workload", subject.workload}, {"rank", subject.rank}},
                {{"pid", subject.pid}});
}

Json convert(const audit::Subject& subject, const profile::Site& site, Symbolizer& symbolizer) {
  Json json = object({}, {{"live_bytes", site.live_bytes},
                          {"aged_bytes", site.aged_bytes},
                          {"live_blocks", site.live_blocks}});
  json["stack"] = array(symbolizer.lines_of(subject, *site.stack), [](const SourceLine& line) {
    return object({{"function", line.function}, {"file", line.file}, {"module", line.module}},
                  {{"line", only_if(line.line > 0, line.line)},
                   {"offset", only_if(!line.module.empty(), line.offset)}});
  });
  return json;
}

Json convert(const audit::Subject& subject, const ledger::Books& books, Symbolizer& symbolizer) {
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
    entry.update(convert(subject, site, symbolizer));
    return entry;
  });
  return json;
}

Json convert(const audit::Process& process, const audit::ResidencyCache& residency,
             Symbolizer& symbolizer) {
  const audit::Subject subject = subject_of(process);
  const auto& outside = process.outside;
  Json json = identify(subject);
  json.update(object(
      {{"cgroup", process.cgroup},
       {"container_id", process.workload.container_id},
       {"pod_uid", process.workload.pod_uid},
       {"slurm_job", process.workload.slurm_job}},
      {{"untracked_bytes", process.untracked_bytes()},
       {"driver_overhead_bytes", outside ? std::optional(outside->driver_bytes()) : std::nullopt},
       {"unreleased_bytes", process.unreleased_bytes()},
       {"rdma_pinned_bytes", process.seen.rdma_bytes}}));
  json["untracked_exact"] = process.watch.has_value();
  json["holders"] = array(process.holders, [](const audit::Holder& holder) {
    return object({{"process", holder.name}}, {{"pid", holder.pid}, {"bytes", holder.bytes}});
  });
  json["pools"] = array(process.ledgers, [&](const audit::FoundLedger& found) {
    Json pool = convert(subject, found.books, symbolizer);
    if (const auto reading = residency.find(found)) pool["resident_bytes"] = reading->bytes;
    return pool;
  });
  return json;
}

Json convert(const audit::CgroupBooks& cgroup) {
  return object({{"cgroup", cgroup.name}, {"workload", cgroup.workload}},
                {{"limit_bytes", cgroup.limit},
                 {"room_bytes", cgroup.room},
                 {"pinned_bytes", cgroup.pinned},
                 {"shared_bytes", cgroup.shared},
                 {"anonymous_bytes", cgroup.anonymous},
                 {"cache_bytes", cgroup.cache},
                 {"hugetlb_bytes", cgroup.hugetlb},
                 {"oom_kills", cgroup.oom_kills}});
}

Json convert(const audit::NumaBinding& binding) {
  Json json = object({{"numa_nodes", binding.nodes}},
                     {{"limit_bytes", binding.limit.bytes}, {"room_bytes", binding.limit.room}});
  json["pids"] = binding.pids;
  return json;
}

Json convert(const ledger::Moment& moment) {
  const auto known = ledger::Moment::known;
  return object({}, {{"unix_ms", moment.unix_ms},
                     {"reserved_bytes", moment.reserved_bytes},
                     {"live_bytes", moment.live_bytes},
                     {"pending_bytes", moment.pending_bytes},
                     {"unreleased_bytes", moment.unreleased_bytes},
                     {"process_anonymous_bytes", known(moment.process_anonymous_bytes)},
                     {"process_shared_bytes", known(moment.process_shared_bytes)},
                     {"limit_bytes", moment.limit_bytes},
                     {"room_bytes", known(moment.room_bytes)},
                     {"anonymous_bytes", known(moment.anonymous_bytes)},
                     {"shared_bytes", known(moment.shared_bytes)}});
}

Json begin_report(const audit::Findings& findings, Symbolizer& symbolizer) {
  Json json{{"format_version", kFormatVersion}};
  json["findings"] = array(findings, [&](const audit::Finding& finding) {
    Json entry = object({{"kind", finding.kind},
                         {"severity", name_of(finding.severity)},
                         {"summary", finding.summary},
                         {"advice", finding.advice},
                         {"pool", finding.pool},
                         {"tag", finding.tag}},
                        {{"bytes", finding.bytes}});
    if (finding.subject) entry.update(identify(*finding.subject));
    entry["evidence"] = finding.evidence;
    const std::size_t shown = std::min(finding.sites.size(), finding.sites_shown);
    entry["sites"] = array(std::span(finding.sites).first(shown), [&](const profile::Site& site) {
      return convert(*finding.subject, site, symbolizer);
    });
    return entry;
  });
  return json;
}

}  // namespace

std::string to_json(const NodeReport& report, Symbolizer& symbolizer) {
  Json json = begin_report(report.findings, symbolizer);
  json["node"] = convert(report.survey.node);
  if (const auto& pins = report.survey.pins) {
    json["pins"] = object({}, {{"total_bytes", pins->total},
                               {"pools_bytes", pins->pools},
                               {"untracked_bytes", pins->untracked},
                               {"driver_bytes", pins->driver},
                               {"shared_files_bytes", pins->shared_files},
                               {"rdma_bytes", pins->rdma},
                               {"unattributed_bytes", pins->unattributed}});
  }
  json["cgroups"] =
      array(report.survey.cgroups, [](const auto& cgroup) { return convert(cgroup); });
  json["numa_bindings"] =
      array(report.survey.numa_bindings, [](const auto& binding) { return convert(binding); });
  json["processes"] = array(report.survey.processes, [&](const audit::Process& process) {
    return convert(process, report.residency, symbolizer);
  });
  return json.dump(2) + "\n";
}

std::string to_json(const RecordReport& report, Symbolizer& symbolizer) {
  Json json = begin_report(report.findings, symbolizer);
  json["records"] = array(report.records.records, [&](const audit::Record& record) {
    Json entry = identify(record.subject);
    entry["fate"] = name_of(record.fate);
    entry["watched"] = record.books.pool.watched != 0;
    entry.update(convert(record.subject, record.books, symbolizer));
    entry["history"] =
        array(record.books.history, [](const auto& moment) { return convert(moment); });
    return entry;
  });
  return json.dump(2) + "\n";
}

}  // namespace pinledger::exporter
