// Records, and what they tell about processes that may be long gone.
#pragma once

#include "audit/finding.hpp"

namespace pinledger::audit {

struct Record {
  enum class Fate { running, pool_ended, exited, killed };

  Subject subject;
  Fate fate = Fate::running;
  ledger::Books books;  ///< with its process, and at least one moment
};

struct Records {
  std::vector<Record> records;          ///< the latest to be written comes first
  std::vector<std::string> unreadable;  ///< "path: reason"
};

/// Takes a folder or one record. Throws Error(INVALID_ARGUMENT) if there is neither.
/// With a `run_id`, it reads only the records of that run.
Records read_records(const std::string& path, std::string_view run_id = "");

/// A line can have both a verdict and a `piled_up`. This keeps the verdict if that is a problem,
/// and otherwise the `piled_up`.
void drop_second_opinions(Findings& findings, const SiteNamer& namer);

/// `live_at_exit` is for a pool's blocks, which many programs leave to the end on purpose.
Findings examine_records(const Records& records,
                         Finding::Severity live_at_exit = Finding::Severity::notice,
                         const SiteNamer& namer = name_without_debug_info);

}  // namespace pinledger::audit
