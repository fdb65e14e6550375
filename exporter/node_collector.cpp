#include "exporter/collectors.hpp"

namespace pinledger::exporter {
namespace {

constexpr Metric kBuild{"pinledger_build_info", "The exporter's version. Always 1."};
constexpr Metric kPinned{"pinledger_node_pinned_bytes",
                         "The kernel's pin references on the node. Memory that is pinned twice "
                         "counts twice."};
constexpr Metric kNodeReserved{
    "pinledger_node_reserved_bytes",
    "Memory in all the ledgers of the node. Memory that several processes "
    "pin counts once."};
constexpr Metric kExplained{"pinledger_node_explained_bytes",
                            "The pin references that processes explain, by what explains them."};
constexpr Metric kUnattributed{"pinledger_node_unattributed_bytes",
                               "The pin references that no process explains. An estimate."};
constexpr Metric kSharedFiles{"pinledger_node_shared_file_bytes",
                              "Shared files that CUDA processes map and may have registered, each "
                              "counted once."};
constexpr Metric kCudaProcesses{"pinledger_node_cuda_processes", "Processes with a CUDA context."};
constexpr Metric kNodeMemory{"pinledger_node_memory_bytes", "The node's RAM."};
constexpr Metric kAvailable{"pinledger_node_available_bytes",
                            "The RAM that could be had without swapping."};
constexpr Metric kHugetlb{"pinledger_node_hugetlb_bytes",
                          "The RAM that is set aside as hugetlb pages, in use or not."};
constexpr Metric kNumaMemory{"pinledger_numa_memory_bytes",
                             "The RAM of NUMA nodes to which a CUDA process is bound."};
constexpr Metric kNumaRoom{"pinledger_numa_room_bytes",
                           "What can still be pinned on those NUMA nodes."};
constexpr Metric kForbidden{
    "pinledger_unreadable_processes",
    "Processes that may use CUDA, and whose maps the exporter may not read."};
constexpr Metric kReadable{"pinledger_source_readable",
                           "1 if the exporter could read the source, else 0."};
constexpr Metric kSkipped{"pinledger_ledgers_skipped",
                          "Files named like ledgers that this scrape left out, by reason."};
constexpr Metric kRemoved{"pinledger_ledgers_removed_total",
                          "Ledgers of ended processes that the exporter has removed."};

constexpr std::array<std::pair<audit::Skip, const char*>, 6> kSkipReasons{{
    {audit::Skip::unreadable, "unreadable"},
    {audit::Skip::not_a_file, "not_a_file"},
    {audit::Skip::malformed, "malformed"},
    {audit::Skip::newer_version, "newer_version"},
    {audit::Skip::wrong_process, "wrong_process"},
    {audit::Skip::over_limit, "over_limit"},
}};

void collect_pins(const audit::NodePins& pins, Families& out) {
  out.add(kPinned, {}, pins.total);
  out.add(kExplained, {{"by", "pools"}}, pins.pools);
  out.add(kExplained, {{"by", "untracked"}}, pins.untracked);
  out.add(kExplained, {{"by", "driver"}}, pins.driver);
  out.add(kExplained, {{"by", "shared_files"}}, pins.shared_files);
  out.add(kExplained, {{"by", "rdma"}}, pins.rdma);
}

}  // namespace

void collect_node(const audit::Survey& survey, std::uint64_t ledgers_removed, Families& out) {
  if (survey.pins) {
    collect_pins(*survey.pins, out);
    // The pins of processes that are out of sight would seem to be nobody's.
    if (!survey.sees_only_some) out.add(kUnattributed, {}, survey.pins->unattributed);
  }
  if (survey.folder_readable || survey.procfs_readable()) {
    out.add(kNodeReserved, {}, audit::distinct_reserved_bytes(survey));
  }
  if (survey.procfs_readable()) {
    out.add(kSharedFiles, {}, audit::distinct_shared_file_bytes(survey));
    out.add(kCudaProcesses, {}, survey.count_of(&audit::ProcessSample::has_context));
    out.add(kForbidden, {}, survey.count_of(&audit::ProcessSample::forbidden));
  }
  out.add(kNodeMemory, {}, survey.node.limit);
  out.add(kAvailable, {}, survey.node.room);
  out.add(kHugetlb, {}, survey.node.hugetlb);
  for (const audit::NumaBinding& binding : survey.numa_bindings) {
    out.add(kNumaMemory, {{"numa_nodes", binding.nodes}}, binding.limit.bytes);
    out.add(kNumaRoom, {{"numa_nodes", binding.nodes}}, binding.limit.room);
  }

  out.add(kBuild, {{"version", PINLEDGER_VERSION}}, 1);
  out.add(kReadable, {{"source", "ledger_folder"}}, survey.folder_readable);
  out.add(kReadable, {{"source", "procfs"}}, survey.procfs_readable());
  out.add(kReadable, {{"source", "pin_counters"}}, survey.pins.has_value());
  for (const auto& [reason, name] : kSkipReasons) {
    const auto count = survey.skipped.find(reason);
    out.add(kSkipped, {{"reason", name}}, count != survey.skipped.end() ? count->second : 0);
  }
  out.add(kRemoved, {}, ledgers_removed);
}

}  // namespace pinledger::exporter
