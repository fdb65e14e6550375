#include "exporter/collectors.hpp"

namespace pinledger::exporter {
namespace {

constexpr Metric kInfo{"pinledger_process_info", "What the process is part of. Always 1."};
constexpr Metric kUntracked{"pinledger_untracked_bytes",
                            "Memory pinned outside any pool, without the driver's overhead."};
constexpr Metric kExact{"pinledger_untracked_exact",
                        "1 if the untracked figure is exact, and 0 if it is an estimate."};
constexpr Metric kOverhead{"pinledger_driver_overhead_bytes",
                           "Memory that the driver pins for its own contexts. An estimate."};
constexpr Metric kUnreleased{"pinledger_unreleased_bytes",
                             "Memory that was released, and that the kernel still holds."};
constexpr Metric kHeld{"pinledger_unreleased_by_holder_bytes",
                       "Unreleased memory, by the forked process that keeps it alive."};
constexpr Metric kRdma{"pinledger_rdma_pinned_bytes", "Memory registered for RDMA or io_uring."};
constexpr Metric kProcessMemory{"pinledger_process_memory_bytes",
                                "The resident memory of the process by kind, pinned or not."};

void collect_process(const audit::Process& process, Families& out) {
  const Labels labels = labels_of(process);
  const os::Workload& workload = process.workload;
  out.add(kInfo,
          labels + Labels{{"workload", workload.name},
                          {"cgroup", process.cgroup},
                          {"container_id", workload.container_id},
                          {"pod_uid", workload.pod_uid},
                          {"slurm_job", workload.slurm_job},
                          {"rank", workload.rank}},
          1);
  if (const auto untracked = process.untracked_bytes()) {
    out.add(kUntracked, labels, *untracked);
    out.add(kExact, labels, process.watch.has_value());
  }
  if (process.outside) {
    out.add(kOverhead, labels, process.outside->driver_bytes());
  }
  out.add(kUnreleased, labels, process.unreleased_bytes());
  for (const audit::Holder& holder : process.holders) {
    out.add(kHeld,
            labels + Labels{{"holder_pid", std::to_string(holder.pid)}, {"holder", holder.name}},
            holder.bytes);
  }
  out.add(kRdma, labels, process.seen.rdma_bytes);
  out.add(kProcessMemory, labels + Labels{{"kind", "anonymous"}}, process.seen.anonymous_bytes);
  out.add(kProcessMemory, labels + Labels{{"kind", "shared"}}, process.seen.shared_bytes);
  out.add(kProcessMemory, labels + Labels{{"kind", "file"}}, process.seen.file_bytes);
}

}  // namespace

void collect_processes(const audit::Survey& survey, Families& out) {
  for (const audit::Process& process : survey.processes) collect_process(process, out);
}

}  // namespace pinledger::exporter
