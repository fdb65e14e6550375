#include "exporter/scraper.hpp"

#include <prometheus/text_serializer.h>

#include "exporter/collectors.hpp"

namespace pinledger::exporter {

Scraper::Scraper(const os::System& system, std::string ledger_folder, Residency residency,
                 std::optional<os::Pid> only, audit::SiteNamer namer)
    : system_(system),
      options_{.ledger_folder = std::move(ledger_folder), .only = only},
      namer_(std::move(namer)),
      cache_(system) {
  if (residency == Residency::read_in_background) {
    monitor_ = std::make_unique<ResidencyMonitor>(cache_);
  }
}

audit::Survey Scraper::take_survey() const {
  std::unique_lock lock(mutex_);
  const audit::FirstSamples earlier = first_samples_;
  lock.unlock();
  audit::Survey survey = audit::take_survey(system_, options_, earlier);
  lock.lock();
  first_samples_ = survey.first_samples;
  return survey;
}

std::vector<prometheus::MetricFamily> Scraper::Collect() const {
  const auto survey = std::make_shared<audit::Survey>(take_survey());
  if (monitor_) {
    monitor_->follow(survey);
  } else {
    cache_.keep_only(*survey);
    for (const audit::Process& process : survey->processes) cache_.refresh(process);
  }
  Families families;
  collect_pools(*survey, families);
  collect_leaks(*survey, namer_, families);
  collect_events(*survey, families);
  collect_residency(*survey, cache_, families);
  collect_processes(*survey, families);
  collect_cgroups(*survey, families);
  if (!options_.only) collect_node(*survey, ledgers_removed_ += survey->removed, families);
  return families.finish();
}

std::string Scraper::text() const { return prometheus::TextSerializer().Serialize(Collect()); }

}  // namespace pinledger::exporter
