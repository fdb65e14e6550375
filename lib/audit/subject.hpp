#pragma once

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

}  // namespace pinledger::audit
