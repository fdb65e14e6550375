#include "exporter/command/commands.hpp"
#include "exporter/command/site_names.hpp"
#include "exporter/scraper.hpp"

namespace pinledger::exporter {

int print_metrics(const os::System& system) {
  print(Scraper(system, ledger::directory(), Scraper::Residency::read_each_time, std::nullopt,
                remembering_namer(system))
            .text());
  return 0;
}

}  // namespace pinledger::exporter
