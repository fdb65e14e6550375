#pragma once

#include <map>
#include <optional>

#include "backing/slab.hpp"

namespace pinledger::backing {

/// Finds the forked processes that still map a slab. It remembers what it has read, so make one
/// for each round of questions.
class ForkedChildren {
 public:
  explicit ForkedChildren(const os::Procfs& procfs) : procfs_(procfs) {}

  /// Asks `likely` first, which spares reading every process.
  std::optional<os::Pid> find(Range range, os::FileId file, std::optional<os::Pid> likely);

 private:
  const os::Mappings& shared_mappings(os::Pid pid);

  const os::Procfs& procfs_;
  std::map<os::Pid, os::Mappings> known_;
  std::optional<std::vector<os::Pid>> others_;
};

}  // namespace pinledger::backing
