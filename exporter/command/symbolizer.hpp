#pragma once

#include <map>

#include "audit/finding.hpp"
#include "exporter/command/debug_info.hpp"

namespace pinledger::exporter {

/// Turns sampled stacks into functions, files and lines. Any user can write a stack, so a module
/// that one names is read only if the living process runs code from that very file, or if it has
/// the build id that the record gives.
class Symbolizer {
 public:
  explicit Symbolizer(const os::System& system) : procfs_(system.procfs) {}

  /// From the program's own call outwards, up to main or to `most`. All the text is printable.
  std::vector<SourceLine> lines_of(const audit::Subject& subject, const profile::Stack& stack,
                                   std::size_t most = SIZE_MAX);

 private:
  const DebugInfo* find_module(const audit::Subject& subject, const profile::Frame& frame);
  [[nodiscard]] os::File open_mapped(os::Pid pid, const std::string& path) const;

  os::Procfs procfs_;
  std::map<std::pair<os::Pid, std::string>, const DebugInfo*> by_name_;
  std::map<os::FileId, DebugInfo> by_file_;
};

/// Such as "load(int) at src/loader.cpp:42", or "libfoo.so+0x1f40" with no symbols.
std::string describe(const SourceLine& line);

}  // namespace pinledger::exporter
