// The steps of take_survey, in their order.
#pragma once

#include "audit/survey.hpp"

namespace pinledger::audit {

using ProcessesByPid = std::map<os::Pid, Process>;

/// Removes the dead ledgers in the folder, and returns the paths of the other files.
std::vector<std::string> sweep_folder(const std::string& folder, Survey& survey);
/// The processes that have ledgers, whether those are `in_folder` or only in their mappings.
ProcessesByPid search_ledgers(const os::Procfs& procfs, const std::vector<std::string>& in_folder,
                              const ProcessSamples& samples, ledger::Detail detail, Survey& survey);
/// Adds the CUDA processes, with their memory outside pools.
void add_cuda_processes(const ProcessSamples& samples, ProcessesByPid& processes);
/// Gives what only forked children still map to the process that freed it.
FirstSamples add_holders(const os::Procfs& procfs, const ProcessSamples& samples,
                         const FirstSamples& earlier, ProcessesByPid& processes);
/// Adds the node, the cgroups and the NUMA bindings, each with the room that it leaves.
void add_limits(const os::System& system, Survey& survey);
NodePins explain_pins(std::uint64_t total, const Survey& survey);

/// Adds up parts of files, each byte once.
class DistinctBytes {
 public:
  void add(os::FileId file, Range part) { parts_.emplace(std::pair(file, part.begin), part.bytes); }
  /// The ranges of shared mappings that the process gave to Pool::pin.
  void add_borrowed(const Process& process);
  [[nodiscard]] std::uint64_t total() const;
  /// What a plain sum would count more than once.
  [[nodiscard]] std::uint64_t repeated() const;

 private:
  std::multimap<std::pair<os::FileId, std::uint64_t>, std::uint64_t> parts_;
};

}  // namespace pinledger::audit
