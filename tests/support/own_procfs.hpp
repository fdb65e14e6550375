// Keeps the node's other processes out of what a test sees.
#pragma once

#include <string>
#include <vector>

#include "support/child.hpp"
#include "support/temp_dir.hpp"

namespace pinledger::test {

/// A folder for --procfs, with links to this process and its descendants in the real procfs.
/// It has no pin counters, since those count the whole node.
class OwnProcfs {
 public:
  OwnProcfs();

  [[nodiscard]] std::string path() const { return root_.path("proc"); }
  /// Adds the descendants that have started since, and drops those that have ended.
  void refresh() const;

 private:
  TempDir root_;
};

/// Runs `pinledger ARGUMENTS`, for a command that takes --procfs. Unless the arguments name a
/// procfs, the command sees only this process and its descendants.
Child::Ending run_reader(std::vector<std::string> arguments);

}  // namespace pinledger::test
