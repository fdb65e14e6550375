#include "os/workload.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"

namespace pinledger::os {
namespace {

constexpr std::size_t kLongestValue = 127;  // each becomes a label
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kHexDigits = "0123456789abcdef";

std::string_view leading(std::string_view text, std::string_view allowed) {
  return text.substr(0, text.find_first_not_of(allowed));
}

/// The last run of `allowed` that follows `marker` and has that length, or any if it is 0.
std::string find_after(std::string_view text, std::string_view marker, std::string_view allowed,
                       std::size_t length = 0) {
  std::string_view found;
  for (std::size_t at = 0; (at = text.find(marker, at)) != std::string_view::npos; ++at) {
    const std::string_view run = leading(text.substr(at + marker.size()), allowed);
    if (!run.empty() && (length == 0 || run.size() == length)) found = run;
  }
  return std::string(found.substr(0, kLongestValue));
}

std::string first_variable(std::string_view environment,
                           std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (std::string_view rest = environment; !rest.empty();) {
      std::string_view entry = take_until(rest, '\0');
      if (take_until(entry, '=') == name && !entry.empty()) {
        return std::string(entry.substr(0, kLongestValue));
      }
    }
  }
  return {};
}

}  // namespace

Workload find_workload(const Procfs& procfs, Pid pid, const std::string& process_name,
                       std::string_view membership) {
  const std::string environment = procfs.read_of_living_thread(pid, "environ").value_or("");
  Workload workload;
  // systemd writes ".../docker-ID.scope" and "...-podUID.slice", with underscores in the UID.
  for (const char* marker : {"/", "-", ":"}) {
    if (workload.container_id.empty()) {
      workload.container_id = find_after(membership, marker, kHexDigits, 64);
    }
  }
  workload.pod_uid = find_after(membership, "pod", "0123456789abcdef-_", 36);
  std::replace(workload.pod_uid.begin(), workload.pod_uid.end(), '_', '-');
  workload.slurm_job = find_after(membership, "/job_", kDigits);
  if (workload.slurm_job.empty()) {
    workload.slurm_job = leading(first_variable(environment, {"SLURM_JOB_ID"}), kDigits);
  }
  workload.rank = leading(first_variable(environment, {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                                       "PMI_RANK", "SLURM_PROCID"}),
                          kDigits);

  if (!workload.pod_uid.empty()) {
    workload.name = first_variable(environment, {"POD_NAME", "HOSTNAME"});
    if (workload.name.empty()) workload.name = "pod-" + workload.pod_uid;
  } else if (!workload.slurm_job.empty()) {
    workload.name = "slurm-" + workload.slurm_job;
  } else if (!workload.container_id.empty()) {
    workload.name = "container-" + workload.container_id.substr(0, 12);
  } else {
    workload.name = process_name;
  }
  return workload;
}

bool is_one_of_several_ranks() {
  for (const char* name :
       {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* ranks = ::secure_getenv(name);
    if (ranks != nullptr && parse_number(ranks) > 1U) return true;
  }
  // A program that spawns its own ranks sets only this, for torch.distributed.
  return ::secure_getenv("WORLD_SIZE") == nullptr && ::secure_getenv("MASTER_ADDR") != nullptr;
}

}  // namespace pinledger::os
