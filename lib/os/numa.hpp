#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/range.hpp"

namespace pinledger::os {

inline constexpr int kMostNumaNodes = 1024;

/// The node nearest a PCI device, given as "0000:3B:00.0". Absent if the firmware names none.
std::optional<int> numa_node_of_device(const std::string& sysfs, std::string_view pci_address);

bool numa_node_exists(const std::string& sysfs, int node);
bool has_several_numa_nodes(const std::string& sysfs);

/// Whether the program, or numactl, has already told the kernel where this thread's memory goes.
bool thread_has_numa_policy();

/// The lowest node that the thread's policy allows, or with none, the node that it runs on.
int numa_node_of_thread();

/// If the process may not use the kernel's NUMA calls, a sentence that says so and gives the cure.
std::optional<std::string> why_numa_is_refused();

// Both are preferences: a full node spills over rather than waking the OOM killer. They do nothing
// where the kernel or a sandbox refuses.

/// For pages of `range` that are not touched yet.
void prefer_numa_node(Range range, std::optional<int> node);

/// For pages that this thread makes while the object exists, inside the driver too.
class PreferredNumaNode {
 public:
  explicit PreferredNumaNode(std::optional<int> node);
  ~PreferredNumaNode();
  PreferredNumaNode(const PreferredNumaNode&) = delete;
  PreferredNumaNode& operator=(const PreferredNumaNode&) = delete;

  struct Policy {
    int mode = 0;
    std::array<unsigned long, kMostNumaNodes / 64> nodes{};
  };

 private:
  std::optional<Policy> previous_;
};

}  // namespace pinledger::os
