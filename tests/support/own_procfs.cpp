#include "support/own_procfs.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "os/procfs.hpp"

namespace pinledger::test {
namespace {

bool is_ours(const os::Procfs& procfs, os::Pid pid) {
  while (pid > 0 && pid != ::getpid()) {
    const std::string status = procfs.read(pid, "status").value_or("");
    pid = static_cast<os::Pid>(os::find_figure(status, "PPid").value_or(0));
  }
  return pid > 0;
}

}  // namespace

OwnProcfs::OwnProcfs() {
  root_.link("proc/self", "/proc/self");
  root_.link("proc/meminfo", "/proc/meminfo");
  refresh();
}

void OwnProcfs::refresh() const {
  const os::Procfs real("/proc");
  std::vector<os::Pid> unlinked = real.pids().value();
  std::erase_if(unlinked, [&](os::Pid pid) { return !is_ours(real, pid); });
  const std::vector<os::Pid> linked = os::Procfs(path()).pids().value();
  for (const os::Pid pid : linked) {
    if (std::erase(unlinked, pid) == 0) std::filesystem::remove(concat(path(), "/", pid));
  }
  for (const os::Pid pid : unlinked) root_.link(concat("proc/", pid), concat("/proc/", pid));
}

Child::Ending run_reader(std::vector<std::string> arguments) {
  const OwnProcfs own;
  if (std::find(arguments.begin(), arguments.end(), "--procfs") == arguments.end()) {
    arguments.insert(arguments.end(), {"--procfs", own.path()});
  }
  arguments.insert(arguments.begin(), built("bin/pinledger"));
  return run(std::move(arguments));
}

}  // namespace pinledger::test
