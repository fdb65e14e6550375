// What an audit concludes, in words. All its text is printable.
#pragma once

#include <string>
#include <vector>

#include "audit/site_name.hpp"

namespace pinledger::audit {

// NOLINTBEGIN(readability-redundant-member-init): the braces let callers leave fields out
struct Finding {
  /// A notice is worth knowing, and no reason to fail a check.
  enum class Severity { problem, notice };

  std::string_view kind;  ///< scripts match these; docs/leaks.md lists them
  Severity severity = Severity::problem;
  std::optional<Subject> subject{};
  std::string pool{};
  std::string tag{};
  std::uint64_t bytes = 0;
  std::string summary;
  std::vector<std::string> evidence{};
  std::string advice;
  std::vector<profile::Site> sites{};  ///< largest first
  std::size_t sites_shown = 3;         ///< a report makes the cut, since it may join some first
  // Only a leak has these.
  std::string line{};
  std::optional<profile::Verdict> verdict{};
};
// NOLINTEND(readability-redundant-member-init)

using Findings = std::vector<Finding>;

/// Problems first, then by size.
void sort_findings(Findings& findings);
bool has_problem(const Findings& findings);

std::vector<profile::Site> sites_of(const ledger::Books& books, std::size_t tag);
/// Those that have grown since that time, so that memory which was loaded once does not hide a
/// leak. All of them if none has.
std::vector<profile::Site> grown_since(std::uint64_t unix_ms, std::vector<profile::Site> sites);

// Each of these has a file of its own.

enum class Life { goes_on, is_over };

/// What a pool's books show.
void examine_pool(const Subject& subject, const ledger::Books& books, Findings& findings,
                  const SiteNamer& namer = name_without_debug_info, Life life = Life::goes_on);
/// Two parts of that, whose summaries still lack their subject: the pool's verdicts on its sites,
/// and those on its tags, which is what older ledgers have instead.
Findings examine_leaks(const Subject& subject, const ledger::Books& books, const SiteNamer& namer,
                       Life life);
Findings examine_tag_trends(const ledger::Books& books);
/// What the books of `pinledger run` show.
void examine_watch(const Subject& subject, const ledger::Books& books, Findings& findings,
                   const SiteNamer& namer, Life life = Life::goes_on);
/// Which memory limits are nearly reached, and what fills them.
void examine_limits(const std::vector<Survey>& looks, const os::System& system, Findings& findings);
/// `looks` are one or more surveys of one node, oldest first. The last has its sites.
Findings examine_node(const std::vector<Survey>& looks, const os::System& system,
                      const SiteNamer& namer = name_without_debug_info);

}  // namespace pinledger::audit
