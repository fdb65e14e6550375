#pragma once

#include <map>
#include <optional>

#include "os/fork.hpp"
#include "os/procfs.hpp"

namespace pinledger::backing {

/// Finds the forked processes that still map a slab. It remembers what it has read, so make one
/// for each round of questions.
class ForkedChildren {
 public:
  explicit ForkedChildren(os::Procfs procfs) : procfs_(std::move(procfs)) {}

  /// Asks `likely` first, which spares reading every process.
  std::optional<os::Pid> find(Range range, os::FileId file, std::optional<os::Pid> likely);

  /// Its answers say nothing about the forks that this has seen.
  [[nodiscard]] os::ForkWatch forks_since_start() const { return forks_; }

 private:
  const os::Mappings& shared_mappings(os::Pid pid);

  os::Procfs procfs_;
  os::ForkWatch forks_;
  std::map<os::Pid, os::Mappings> known_;
  std::optional<std::vector<os::Pid>> others_;
};

}  // namespace pinledger::backing
