// The driver has no call that tells whether a capture is open. But each capture makes a graph, and
// the driver numbers a process's graphs from 1. So we make one, and see whether a number is
// missing. If a driver numbers or prints them in another way, the answer is the careful one.
#include "driver/graph_count.hpp"

#include <sys/mman.h>

#include "base/cleanup.hpp"
#include "base/process_local.hpp"
#include "base/text.hpp"
#include "os/file.hpp"

namespace pinledger::driver {
namespace {

struct GraphCount {
  std::uint64_t ours = 0;
  bool saw_others = false;
};

}  // namespace

bool may_have_made_a_graph(const Api& calls) {
  auto& [ours, saw_others] = process_local<GraphCount>();
  if (saw_others) return true;
  // Before CUDA 13.1, only this printout has a graph's number.
  const os::File printout(::memfd_create("pinledger-graph", MFD_CLOEXEC));
  const std::string path = concat("/proc/self/fd/", printout.descriptor());
  Graph graph = nullptr;
  if (!printout || calls.cuGraphCreate(&graph, 0) != kSuccess) return true;
  ++ours;
  const Cleanup destroy([&] { calls.cuGraphDestroy(graph); });
  if (calls.cuGraphDebugDotPrint(graph, path.c_str(), 0) != kSuccess) return true;
  const auto text = os::read_file(path);
  if (!text) return true;
  saw_others = text->find(concat("\"graph_", ours, "\"")) == std::string::npos;
  return saw_others;
}

}  // namespace pinledger::driver
