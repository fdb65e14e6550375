#include <pinledger/prometheus.hpp>

#include <prometheus/metric_family.h>
#include <unistd.h>

#include "exporter/scraper.hpp"
#include "ledger/layout.hpp"
#include "os/fork.hpp"

namespace pinledger {
namespace {

using exporter::Scraper;

/// Has a scraper for the process that calls it. An inherited one is neither used nor destroyed,
/// since its thread is gone and may have held its locks.
class Collector : public prometheus::Collectable {
 public:
  Collector() = default;
  ~Collector() override {
    if (const Local* local = local_.load(); !local->mark.inherited()) delete local;
  }
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

  [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const override {
    Local* local = local_.load();
    if (local->mark.inherited()) {
      auto fresh = std::make_unique<Local>();
      if (local_.compare_exchange_strong(local, fresh.get())) local = fresh.release();
    }
    return local->scraper.Collect();
  }

 private:
  struct Local {
    ProcessMark mark;
    Scraper scraper{{}, ledger::directory(), Scraper::Residency::read_in_background, ::getpid()};
  };

  mutable std::atomic<Local*> local_{new Local};
};

}  // namespace

std::shared_ptr<prometheus::Collectable> make_collector() { return std::make_shared<Collector>(); }

}  // namespace pinledger
