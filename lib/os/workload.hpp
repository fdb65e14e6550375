#pragma once

#include <string>

#include "os/procfs.hpp"

namespace pinledger::os {

/// What a process is part of. What does not apply is empty.
struct Workload {
  /// Outlasts a restart: the pod's name, else "slurm-JOB", "container-ID" or the process's name.
  std::string name;
  std::string container_id;
  std::string pod_uid;
  std::string slurm_job;
  std::string rank;
};

/// From the process's environment and `membership`, which is its cgroup file in procfs.
Workload find_workload(const Procfs& procfs, Pid pid, const std::string& process_name,
                       std::string_view membership);

/// Whether torchrun, MPI or Slurm started this process beside others. It reads the environment.
bool is_one_of_several_ranks();

}  // namespace pinledger::os
