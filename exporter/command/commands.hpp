// The subcommands. Each returns the exit status, or throws an error to be shown.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/system.hpp"

namespace pinledger::exporter {

/// Until SIGINT or SIGTERM.
int serve(const os::System& system, const std::string& listen);

int print_metrics(const os::System& system);

struct TopOptions {
  double interval_seconds = 1;
  std::optional<unsigned> count;
};
int top(const os::System& system, const TopOptions& options);

struct ReportOptions {
  std::optional<std::string> from;
  double watch_seconds = 2;
  bool json = false;
  int error_exitcode = 0;
};
int report(const os::System& system, const ReportOptions& options);

struct RunOptions {
  std::vector<std::string> command;
  bool pool = false;
  std::optional<std::string> record;
  std::vector<std::string> suppress;
  int error_exitcode = 0;
};
int run_watched(const RunOptions& options);

int doctor(const os::System& system);

/// Throws if standard output can't take it.
void print(std::string_view text);

}  // namespace pinledger::exporter
