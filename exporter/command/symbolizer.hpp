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

  /// From the program's own call outwards, up to main. With `most` it stops that many frames after
  /// the user's own first one. All the text is printable.
  std::vector<SourceLine> lines_of(const audit::Subject& subject, const profile::Stack& stack,
                                   std::size_t most = profile::kMostFrames * profile::kMostFrames);

  /// As an audit::SiteNamer does.
  std::string line_of(const audit::Subject& subject, const profile::Stack& stack);
  /// It must not outlive this.
  audit::SiteNamer namer() { return std::bind_front(&Symbolizer::line_of, this); }

 private:
  const DebugInfo* find_module(const audit::Subject& subject, const profile::Frame& frame);
  [[nodiscard]] os::File open_mapped(os::Pid pid, const std::string& path) const;

  os::Procfs procfs_;
  std::map<std::pair<os::Pid, std::string>, const DebugInfo*> by_name_;
  std::map<os::FileId, DebugInfo> by_file_;
};

/// Whether it is a line of the user's own source, and not of a framework or of the system.
bool is_users_own(const SourceLine& line);
/// The user's first line, or else the first. `lines` must not be empty.
const SourceLine& leading_line(std::span<const SourceLine> lines);

/// Such as "load(int) at src/loader.cpp:42", or "libfoo.so+0x1f40" with no symbols.
std::string describe(const SourceLine& line);

}  // namespace pinledger::exporter
