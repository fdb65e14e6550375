#include "exporter/command/site_names.hpp"

#include <future>
#include <mutex>

#include "base/text.hpp"
#include "exporter/command/symbolizer.hpp"

namespace pinledger::exporter {

audit::SiteNamer remembering_namer(const os::System& system) {
  constexpr std::size_t kMostNames = 4096;
  struct Memory {
    std::mutex mutex;
    std::map<std::pair<os::Pid, std::size_t>, std::string> names;
  };
  return [system, memory = std::make_shared<Memory>()](const audit::Subject& subject,
                                                       const profile::Stack& stack) {
    std::string frames;
    for (const profile::Frame& frame : stack)
      frames += concat(frame.file, frame.identity, frame.spot);
    const std::pair key(subject.pid, std::hash<std::string>()(frames));
    const std::lock_guard lock(memory->mutex);
    if (const auto known = memory->names.find(key); known != memory->names.end())
      return known->second;
    if (memory->names.size() == kMostNames) memory->names.clear();
    // On a thread of its own, since libdw needs more stack than the HTTP server's threads have.
    const auto look_up = [&] { return Symbolizer(system).line_of(subject, stack); };
    return memory->names[key] = std::async(std::launch::async, look_up).get();
  };
}

}  // namespace pinledger::exporter
