#pragma once

#include <nlohmann/json.hpp>

#include "support/own_procfs.hpp"

namespace pinledger::test {

using Json = nlohmann::json;

/// The output of `pinledger report --json` with these arguments.
inline Json json_report(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"report", "--json"});
  return Json::parse(run_reader(arguments).output);
}

/// The first finding of that kind, about that process if one is given. Null if there is none.
inline Json finding_in(const Json& report, const std::string& kind, int pid = 0) {
  for (const Json& finding : report.at("findings")) {
    if (finding.at("kind") == kind && (pid == 0 || finding.value("pid", 0) == pid)) return finding;
  }
  return {};
}

}  // namespace pinledger::test
