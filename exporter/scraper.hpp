#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include <prometheus/collectable.h>

#include "audit/site_name.hpp"
#include "exporter/residency_monitor.hpp"

namespace pinledger::exporter {

/// Turns the node's ledgers and the kernel's figures into metrics. It never calls CUDA or NVML.
/// Thread-safe.
class Scraper : public prometheus::Collectable {
 public:
  enum class Residency { read_each_time, read_in_background };

  /// With `only`, it publishes that one process, and nothing about cgroups or the node.
  Scraper(const os::System& system, std::string ledger_folder, Residency residency,
          std::optional<os::Pid> only = std::nullopt,
          audit::SiteNamer namer = audit::name_without_debug_info);

  [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const override;

  /// One scrape in Prometheus's text format.
  [[nodiscard]] std::string text() const;

 private:
  [[nodiscard]] audit::Survey take_survey() const;

  os::System system_;
  audit::SurveyOptions options_;
  audit::SiteNamer namer_;
  mutable audit::ResidencyCache cache_;
  std::unique_ptr<ResidencyMonitor> monitor_;
  mutable std::atomic<std::uint64_t> ledgers_removed_{0};
  mutable std::mutex mutex_;
  mutable audit::FirstSamples first_samples_;  // under the mutex
};

}  // namespace pinledger::exporter
