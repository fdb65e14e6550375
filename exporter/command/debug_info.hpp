#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "os/file.hpp"

struct Dwfl;         // NOLINT(readability-identifier-naming)
struct Dwfl_Module;  // NOLINT(readability-identifier-naming)

namespace pinledger::exporter {

/// What is known of a place in a program. The rest is empty or zero.
struct SourceLine {
  std::string function;
  std::string file;
  std::uint64_t line = 0;
  std::string module;
  std::uint64_t offset = 0;
  bool is_producer = false;  ///< as in profile::Frame
};

/// The symbols and line tables of one program or library, through libdw.
class DebugInfo {
 public:
  explicit DebugInfo(const os::File& file);

  /// Its bytes. Empty if it has none, or is not an ELF file.
  [[nodiscard]] std::string build_id() const;
  /// The functions that were inlined at that address, innermost first, and then the real one.
  [[nodiscard]] std::vector<SourceLine> lines_at(std::uint64_t address) const;

 private:
  [[nodiscard]] std::vector<SourceLine> look_up(std::uint64_t address) const;

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_ = nullptr;
  // Stacks share most of their frames, and libdw reads the whole symbol table for each.
  mutable std::map<std::uint64_t, std::vector<SourceLine>> known_;
};

}  // namespace pinledger::exporter
