#include "audit/sighting.hpp"

#include <cerrno>

#include "ledger/layout.hpp"
#include "os/text.hpp"
#include "pinledger/units.hpp"

namespace pinledger::audit {
namespace {

void read_mappings(const os::Procfs& procfs, Sighting& process) {
  const auto text = procfs.read(process.pid, "maps");
  process.maps_readable = text.has_value();
  process.forbidden = !text && (errno == EACCES || errno == EPERM);
  // Most processes are of no interest, and a search is cheaper than parsing.
  if (!text || (text->find("/nvidia") == std::string::npos &&
                text->find(ledger::prefix_of(ledger::FileKind::ledger)) == std::string::npos)) {
    return;
  }
  process.mappings = os::parse_mappings(*text);
  std::erase_if(process.mappings, [](const auto& m) { return !m.shared || !m.writable; });
  const auto maps = [&](std::string_view name) {
    return std::any_of(process.mappings.begin(), process.mappings.end(),
                       [&](const auto& mapping) { return file_name_of(mapping) == name; });
  };
  // The driver keeps this one mapping from forked children.
  process.has_context = maps("nvidia-uvm");
  process.is_heir = !process.has_context && maps("nvidiactl");
}

/// By what any user may read of a process.
bool may_pin(const os::Procfs& procfs, const Sighting& process) {
  // A context alone has 8 MiB of shared memory and 70 MiB of files.
  if (process.shared_bytes >= 4_MiB && process.file_bytes >= 32_MiB) return true;
  if (process.shared_bytes.value_or(0) == 0) return false;
  const auto threads = os::list_directory(procfs.path(process.pid, "task"));
  return threads && std::any_of(threads->begin(), threads->end(), [&](const std::string& thread) {
           return procfs.read(process.pid, "task/" + thread + "/comm") ==
                  os::concat(ledger::kPublisherThread, "\n");
         });
}

}  // namespace

std::string_view file_name_of(const os::Mapping& mapping) {
  constexpr std::string_view kDeleted = " (deleted)";
  std::string_view name = os::base_name(mapping.path);
  if (name.ends_with(kDeleted)) name.remove_suffix(kDeleted.size());
  return name;
}

std::vector<Sighting> sight_processes(const os::Procfs& procfs, std::optional<os::Pid> only) {
  std::vector<Sighting> processes;
  for (const os::Pid pid :
       only ? std::vector{*only} : procfs.pids().value_or(std::vector<os::Pid>{})) {
    Sighting& process = processes.emplace_back();
    process.pid = pid;
    read_mappings(procfs, process);
    const std::string status = procfs.read(pid, "status").value_or("");
    if (const auto parent = os::find_figure(status, "PPid")) {
      process.parent = static_cast<os::Pid>(*parent);
    }
    process.anonymous_bytes = os::find_figure(status, "RssAnon");
    process.shared_bytes = os::find_figure(status, "RssShmem");
    process.file_bytes = os::find_figure(status, "RssFile");
    process.rdma_bytes = os::find_figure(status, "VmPin");
    process.forbidden = process.forbidden && (status.empty() || may_pin(procfs, process));
  }
  return processes;
}

}  // namespace pinledger::audit
