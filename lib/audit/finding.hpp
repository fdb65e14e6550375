// What an audit concludes, in words. All its text is printable.
#pragma once

#include <string>
#include <vector>

#include "audit/survey.hpp"

namespace pinledger::audit {

/// Who a finding is about, and whose word its stacks are.
struct Subject {
  os::Pid pid = 0;
  std::string name;
  std::string workload;
  std::string rank;
  /// The user that wrote the record. Absent for a process that a survey has just seen.
  std::optional<uid_t> recorded_by{};  // NOLINT(readability-redundant-member-init)

  /// Such as "python (pid 7, trainer-0, rank 3)".
  [[nodiscard]] std::string text() const;
};

Subject subject_of(const Process& process);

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

/// What a pool's books show, whether its process lives or not.
void examine_pool(const Subject& subject, const ledger::Books& books, Findings& findings);
/// What the books of `pinledger run` show.
void examine_watch(const Subject& subject, const ledger::Books& books, bool has_ended,
                   Findings& findings);
/// Which memory limits are nearly reached, and what fills them.
void examine_limits(const std::vector<Survey>& looks, const os::System& system, Findings& findings);
/// `looks` are one or more surveys of one node, oldest first. The last has its sites.
Findings examine_node(const std::vector<Survey>& looks, const os::System& system);

}  // namespace pinledger::audit
