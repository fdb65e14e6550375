#pragma once

#include <string>

namespace pinledger::exporter {

/// Sets the variables that bring pinledger into a program and its children. Throws if a library is
/// missing, or if `serves` and PINLEDGER_OPTIONS is bad.
void set_run_environment(bool serves, const std::string& record_folder, const std::string& run_id);

}  // namespace pinledger::exporter
