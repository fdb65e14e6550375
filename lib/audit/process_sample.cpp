#include "audit/process_sample.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "ledger/layout.hpp"
#include "pinledger/units.hpp"

namespace pinledger::audit {
namespace {

os::Mappings mappings_of_interest(std::string_view maps) {
  // Most processes have none, and a search is cheaper than parsing.
  if (maps.find("/nvidia") == std::string::npos &&
      maps.find(ledger::prefix_of(ledger::FileKind::ledger)) == std::string::npos) {
    return {};
  }
  os::Mappings mappings = os::parse_mappings(maps);
  std::erase_if(mappings, [](const auto& m) { return !m.shared || !m.writable; });
  return mappings;
}

void note_status(std::string_view status, ProcessSample& process) {
  if (const auto parent = os::find_figure(status, "PPid")) {
    process.parent = static_cast<os::Pid>(*parent);
  }
  process.anonymous_bytes = os::find_figure(status, "RssAnon");
  process.shared_bytes = os::find_figure(status, "RssShmem");
  process.file_bytes = os::find_figure(status, "RssFile");
  process.rdma_bytes = os::find_figure(status, "VmPin");
}

/// By what any user may read of a process.
bool may_pin(const os::Procfs& procfs, const ProcessSample& process) {
  // A context alone has 8 MiB of shared memory and 70 MiB of files.
  if (process.shared_bytes >= 4_MiB && process.file_bytes >= 32_MiB) return true;
  if (process.shared_bytes.value_or(0) == 0) return false;
  const auto threads = os::list_directory(procfs.path(process.pid, "task"));
  return threads && std::any_of(threads->begin(), threads->end(), [&](const std::string& thread) {
           return procfs.read(process.pid, "task/" + thread + "/comm") ==
                  concat(ledger::kPublisherThread, "\n");
         });
}

void sight(const os::Procfs& procfs, os::Pid pid, ProcessSamples& samples) {
  ProcessSample& process = samples.everyone.emplace_back();
  process.pid = pid;
  std::string status = procfs.read(pid, "status").value_or("");
  const std::string thread = procfs.folder_of_living_thread(pid, status);
  if (!thread.empty()) status = procfs.read(pid, thread + "status").value_or(status);
  note_status(status, process);

  const auto maps = procfs.read(pid, thread + "maps");
  if (!maps) {
    const bool refused = errno == EACCES || errno == EPERM;
    process.forbidden = refused && (status.empty() || may_pin(procfs, process));
    return;
  }
  process.maps_readable = true;
  os::Mappings mappings = mappings_of_interest(*maps);
  // The driver keeps this one mapping from forked children.
  process.has_context = maps_file_named(mappings, "nvidia-uvm");
  if (!mappings.empty()) samples.mappings.emplace(pid, std::move(mappings));
}

}  // namespace

std::string_view file_name_of(const os::Mapping& mapping) {
  constexpr std::string_view kDeleted = " (deleted)";
  std::string_view name = os::base_name(mapping.path);
  if (name.ends_with(kDeleted)) name.remove_suffix(kDeleted.size());
  return name;
}

bool maps_file_named(const os::Mappings& mappings, std::string_view name) {
  return std::any_of(mappings.begin(), mappings.end(),
                     [&](const os::Mapping& mapping) { return file_name_of(mapping) == name; });
}

const ProcessSample* ProcessSamples::find(os::Pid pid) const {
  const auto found =
      std::partition_point(everyone.begin(), everyone.end(),
                           [&](const ProcessSample& other) { return other.pid < pid; });
  return found != everyone.end() && found->pid == pid ? &*found : nullptr;
}

ProcessSamples sample_processes(const os::Procfs& procfs, std::optional<os::Pid> only) {
  ProcessSamples samples;
  for (const os::Pid pid :
       only ? std::vector{*only} : procfs.pids().value_or(std::vector<os::Pid>{})) {
    sight(procfs, pid, samples);
  }
  return samples;
}

}  // namespace pinledger::audit
