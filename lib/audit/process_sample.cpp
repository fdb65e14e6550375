#include "audit/process_sample.hpp"

#include <cerrno>
#include <set>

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

/// Absent if its threads can't be listed.
std::optional<bool> has_thread_named(const os::Procfs& procfs, os::Pid pid,
                                     std::string_view start) {
  const auto threads = os::list_directory(procfs.path(pid, "task"));
  if (!threads) return std::nullopt;
  return std::ranges::any_of(*threads, [&](const std::string& thread) {
    return procfs.read(pid, "task/" + thread + "/comm").value_or("").starts_with(start);
  });
}

/// By what any user may read of a process.
bool may_pin(const os::Procfs& procfs, const ProcessSample& process) {
  // A context alone has 8 MiB of shared memory and 70 MiB of files.
  if (process.shared_bytes >= 4_MiB && process.file_bytes >= 32_MiB) return true;
  if (process.shared_bytes.value_or(0) == 0) return false;
  return has_thread_named(procfs, process.pid, ledger::kPublisherThread).value_or(false);
}

void sample(const os::Procfs& procfs, os::Pid pid, ProcessSamples& samples) {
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
  process.has_context = maps_file_named(mappings, "nvidia-uvm");
  if (!mappings.empty()) samples.mappings.emplace(pid, std::move(mappings));
}

bool forks_copy_uvm(const os::Procfs& procfs) {
  const std::string version = procfs.read("driver/nvidia/version").value_or("");
  return version.find(" 525.") != std::string::npos || version.find(" 530.") != std::string::npos;
}

/// The driver makes such chunks for each context, so two contexts never have one in common.
bool share_a_driver_chunk(const os::Mappings& child, const os::Mappings& parent) {
  std::set<os::FileId> chunks;
  for (const os::Mapping& mapping : parent) {
    if (mapping.path == kHostAllocationPath && mapping.range.bytes == kDriverChunk &&
        mapping.range.begin % kDriverChunk == 0) {
      chunks.insert(mapping.file);
    }
  }
  return std::ranges::any_of(child,
                             [&](const auto& mapping) { return chunks.contains(mapping.file); });
}

/// Newer drivers keep the nvidia-uvm mapping from forked children. Older ones copy it, although
/// such a child can't use CUDA. One that was forked before CUDA started can have its own context.
bool has_only_inherited_uvm(const os::Procfs& procfs, const ProcessSamples& samples,
                            const ProcessSample& process, bool driver_copies_it) {
  const auto parent = samples.mappings.find(process.parent.value_or(0));
  const bool has_parents_memory =
      parent != samples.mappings.end() && maps_file_named(parent->second, "nvidia-uvm") &&
      share_a_driver_chunk(samples.mappings.at(process.pid), parent->second);
  if (!has_parents_memory && !driver_copies_it) return false;
  const auto birth = procfs.birth(process.pid);
  if (birth && birth->has_run_exec) return false;
  // A context has threads, such as cuda-EvtHandlr, and a fork copies no thread.
  const auto has_driver_thread = has_thread_named(procfs, process.pid, "cuda");
  return has_driver_thread ? !*has_driver_thread : has_parents_memory;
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
    sample(procfs, pid, samples);
  }
  const bool driver_copies_uvm = forks_copy_uvm(procfs);
  for (ProcessSample& process : samples.everyone) {
    process.has_context =
        process.has_context && !has_only_inherited_uvm(procfs, samples, process, driver_copies_uvm);
  }
  return samples;
}

}  // namespace pinledger::audit
