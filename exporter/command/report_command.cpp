#include <thread>

#include "base/text.hpp"
#include "exporter/command/commands.hpp"
#include "exporter/command/report.hpp"

namespace pinledger::exporter {
namespace {

template <class Report>
int show(const Report& report, Symbolizer& symbolizer, const ReportOptions& options) {
  print(options.json ? to_json(report, symbolizer) : to_text(report, symbolizer));
  return audit::has_problem(report.findings) ? options.error_exitcode : 0;
}

int report_records(const os::System& system, const ReportOptions& options) {
  const audit::Records records = audit::read_records(*options.from);
  if (records.records.empty()) {
    throw std::runtime_error(records.unreadable.empty()
                                 ? concat("there is no record in ", in_quotes(*options.from),
                                          ". Run the job with PINLEDGER_OPTIONS=record=DIR")
                                 : "can't read " + records.unreadable.front());
  }
  Symbolizer symbolizer(system);
  const audit::Findings findings =
      audit::examine_records(records, audit::Finding::Severity::notice, symbolizer.namer());
  return show(RecordReport{records, findings}, symbolizer, options);
}

int report_node(const os::System& system, const ReportOptions& options) {
  constexpr int kLaterLooks = 2;
  const audit::SurveyOptions with_sites{.detail = ledger::Detail::with_sites};
  std::vector<audit::Survey> looks;
  looks.push_back(audit::take_survey(system, with_sites));
  // With no process, a problem may be just the pins of one that is ending.
  const bool worth_watching =
      options.watch_seconds > 0 &&
      (!looks[0].processes.empty() || audit::has_problem(audit::examine_node(looks, system)));
  for (int look = 0; worth_watching && look < kLaterLooks; ++look) {
    std::this_thread::sleep_for(std::chrono::duration<double>(options.watch_seconds / kLaterLooks));
    looks.push_back(audit::take_survey(system, with_sites));
  }
  audit::ResidencyCache residency(system);
  for (const audit::Process& process : looks.back().processes) residency.refresh(process);
  Symbolizer symbolizer(system);
  const audit::Findings findings = audit::examine_node(looks, system, symbolizer.namer());
  return show(NodeReport{looks.back(), residency, findings}, symbolizer, options);
}

}  // namespace

int report(const os::System& system, const ReportOptions& options) {
  return options.from ? report_records(system, options) : report_node(system, options);
}

}  // namespace pinledger::exporter
