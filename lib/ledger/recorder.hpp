#pragma once

#include "ledger/record_file.hpp"
#include "os/memory_limits.hpp"

namespace pinledger::ledger {

/// Keeps this process's latest books in a record, with a history of its whole life. The history
/// has at most kMostMoments, so they lie further apart as the life gets longer. Not thread-safe.
class Recorder {
 public:
  /// Both throw Error(SYSTEM_ERROR).
  Recorder(const std::string& folder, Books first, const os::System& system);
  void write(Books books);

 private:
  Books with_history(Books books);
  [[nodiscard]] Moment look(const Books& books);

  os::Procfs procfs_;
  os::MemoryLimits limits_;
  ProcessRow process_;
  std::vector<Moment> history_;
  std::uint64_t interval_ms_ = 1000;
  RecordFile file_;
};

}  // namespace pinledger::ledger
