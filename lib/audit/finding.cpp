#include "audit/finding.hpp"

namespace pinledger::audit {

void sort_findings(Findings& findings) {
  std::stable_sort(findings.begin(), findings.end(), [](const Finding& a, const Finding& b) {
    return std::pair(a.severity, b.bytes) < std::pair(b.severity, a.bytes);
  });
}

bool has_problem(const Findings& findings) {
  return std::any_of(findings.begin(), findings.end(), [](const Finding& finding) {
    return finding.severity == Finding::Severity::problem;
  });
}

std::vector<profile::Site> sites_of(const ledger::Books& books, std::size_t tag) {
  std::vector<profile::Site> sites = books.sites;
  std::erase_if(sites, [&](const profile::Site& site) { return site.tag != tag; });
  return sites;
}

std::vector<profile::Site> grown_since(std::uint64_t unix_ms, std::vector<profile::Site> sites) {
  const auto stood_still = [&](const profile::Site& site) {
    return site.last_high_unix_ms < unix_ms;
  };
  if (!std::all_of(sites.begin(), sites.end(), stood_still)) std::erase_if(sites, stood_still);
  return sites;
}

}  // namespace pinledger::audit
