#include "exporter/command/json.hpp"
#include "exporter/command/report.hpp"

namespace pinledger::exporter {
namespace {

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
    Json pool = describe_pool(subject, found.books, symbolizer);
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
    entry.update(describe_pool(record.subject, record.books, symbolizer));
    entry["history"] =
        array(record.books.history, [](const auto& moment) { return convert(moment); });
    return entry;
  });
  return json.dump(2) + "\n";
}

}  // namespace pinledger::exporter
