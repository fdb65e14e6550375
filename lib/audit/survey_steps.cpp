// The steps of a survey, in their order.
#include "audit/survey_steps.hpp"

namespace pinledger::audit {

Survey take_survey(const os::System& system, const SurveyOptions& options,
                   const FirstSamples& earlier) {
  const os::Procfs procfs(system.procfs);
  Survey survey;
  const auto pins_before = procfs.pin_counters();
  // The folder first: a writer maps its ledger soon after naming it, and never the other way.
  const auto in_folder =
      options.only ? std::vector<std::string>{} : sweep_folder(options.ledger_folder, survey);
  ProcessSamples samples = sample_processes(procfs, options.only);
  ProcessesByPid processes = search_ledgers(procfs, in_folder, samples, options.detail, survey);
  add_cuda_processes(samples, processes);
  // Seen without its parent, a child would seem to hold all that it inherited.
  if (!options.only) survey.first_samples = add_holders(procfs, samples, earlier, processes);
  for (auto& [pid, process] : processes) {
    if (const ProcessSample* seen = samples.find(pid)) process.seen = *seen;
    process.seen.pid = pid;
    process.name = procfs.process_name(pid).value_or("");
    process.membership = procfs.read(pid, "cgroup").value_or("");
    process.workload = os::find_workload(procfs, pid, process.name, process.membership);
    survey.processes.push_back(std::move(process));
  }
  const bool hides_init = procfs.own_pid() && samples.find(1) == nullptr;
  survey.everyone = std::move(samples.everyone);
  if (options.only) return survey;

  survey.sees_only_some = hides_init || procfs.is_of_a_container();
  add_limits(system, survey);
  // Only what was pinned throughout, so that memory which came or went meanwhile is not nobody's.
  if (const auto pins_after = procfs.pin_counters(); pins_before && pins_after) {
    const auto held = [](os::PinCounters c) { return minus_or_zero(c.acquired, c.released); };
    survey.pins = explain_pins(std::min(held(*pins_before), held(*pins_after)), survey);
  }
  return survey;
}

}  // namespace pinledger::audit
