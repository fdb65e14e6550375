// Findings and allocation sites, as words.
#pragma once

#include "exporter/command/symbolizer.hpp"
#include "exporter/command/table.hpp"

namespace pinledger::exporter {

/// The lines, and an empty one after them. Nothing if there are none.
std::string paragraph(const std::vector<std::string>& lines);

/// A table of the lines that have allocated most in all the books.
class LargestSites {
 public:
  explicit LargestSites(Symbolizer& symbolizer) : symbolizer_(symbolizer) {}

  void add(const audit::Subject& subject, const ledger::Books& books);
  [[nodiscard]] std::string text() const;

 private:
  Symbolizer& symbolizer_;
  std::multimap<std::uint64_t, Row, std::greater<>> rows_;
};

}  // namespace pinledger::exporter
