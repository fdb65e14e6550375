#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"

namespace pinledger::test {

/// The sum of the series of `metric` that have all of `labels`, each written as name="value".
/// Absent if there is no such series.
inline std::optional<double> sum_of(std::string_view scrape, std::string_view metric,
                                    const std::vector<std::string>& labels = {}) {
  std::optional<double> sum;
  while (!scrape.empty()) {
    const std::string_view line = take_until(scrape, '\n');
    const auto has = [&](const auto& label) { return line.find(label) != std::string_view::npos; };
    if (line.substr(0, line.find_first_of("{ ")) == metric &&
        std::all_of(labels.begin(), labels.end(), has)) {
      sum = sum.value_or(0) + std::stod(std::string(line.substr(line.rfind(' '))));
    }
  }
  return sum;
}

inline std::string pid_label(int pid) { return concat("pid=\"", pid, "\""); }

}  // namespace pinledger::test
