#include "backing/forked_children.hpp"

namespace pinledger::backing {

std::optional<os::Pid> ForkedChildren::find(Range range, os::FileId file,
                                            std::optional<os::Pid> likely) {
  if (file == os::FileId{}) return std::nullopt;
  if (likely && os::maps_file(shared_mappings(*likely), range, file)) return likely;
  if (!others_) {
    // Not only children: a grandchild is handed to init when its parent ends.
    const auto self = procfs_.own_pid();
    others_ = self ? procfs_.pids().value_or(std::vector<os::Pid>{}) : std::vector<os::Pid>{};
    // A program that has run exec has none of our mappings, and reading its own takes long.
    std::erase_if(*others_, [&](os::Pid pid) {
      return pid == self || procfs_.birth(pid).value_or(os::Birth{}).has_run_exec;
    });
  }
  for (const os::Pid pid : *others_) {
    if (os::maps_file(shared_mappings(pid), range, file)) return pid;
  }
  return std::nullopt;
}

const os::Mappings& ForkedChildren::shared_mappings(os::Pid pid) {
  const auto [entry, is_new] = known_.try_emplace(pid);
  if (is_new) {
    entry->second = procfs_.mappings(pid).value_or(os::Mappings{});
    std::erase_if(entry->second, [](const os::Mapping& mapping) { return !mapping.shared; });
  }
  return entry->second;
}

}  // namespace pinledger::backing
