#pragma once

#include "exporter/command/symbolizer.hpp"

namespace pinledger::exporter {

/// The files of `run --suppress`. Each line is a pattern for one frame of a stack.
class Suppressions {
 public:
  /// Throws an error that names the file and the line.
  explicit Suppressions(const std::vector<std::string>& paths);

  /// Also counts the site for summary().
  bool covers(const audit::Subject& subject, const profile::Site& site, Symbolizer& symbolizer);

  /// A line for each pattern, with what it has covered.
  [[nodiscard]] std::string summary() const;

 private:
  struct Rule {
    std::string pattern;
    std::uint64_t bytes = 0;
    std::uint64_t blocks = 0;
    bool has_matched = false;
  };
  void read(const std::string& path);

  std::vector<Rule> rules_;
};

}  // namespace pinledger::exporter
