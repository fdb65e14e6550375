// A pool's verdicts, joined by line. The report, top and the metrics all take them from here.
#pragma once

#include "audit/site_name.hpp"

namespace pinledger::audit {

struct LineLeak {
  std::string line;  ///< empty if no stack was sampled
  std::string tag;   ///< printable; empty if it is spread over many
  profile::Verdict verdict;
  std::uint64_t bytes = 0;
  std::uint64_t blocks = 0;
  std::uint64_t error_bytes = 0;
  std::vector<profile::Site> sites;  ///< largest first
};

/// One for each line, worst first. A line that grows now is not listed as over too.
std::vector<LineLeak> leaks_by_line(const Subject& subject, const ledger::Books& books,
                                    const SiteNamer& namer);

}  // namespace pinledger::audit
