#include "os/numa.hpp"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cerrno>

#include "base/text.hpp"
#include "os/file.hpp"

namespace pinledger::os {
namespace {

using Policy = PreferredNumaNode::Policy;

constexpr unsigned long kMaskBits = kMostNumaNodes + 1;  // the kernel reads one bit fewer

Policy preferring(int node) {
  Policy policy{.mode = MPOL_PREFERRED};
  const auto bit = static_cast<std::size_t>(node);
  policy.nodes.at(bit / 64) = 1UL << (bit % 64);
  return policy;
}

std::optional<Policy> thread_policy() {
  Policy policy;
  if (::syscall(SYS_get_mempolicy, &policy.mode, policy.nodes.data(), kMaskBits, 0UL, 0UL) != 0) {
    return std::nullopt;
  }
  return policy;
}

void set_thread_policy(const Policy& policy) {
  ::syscall(SYS_set_mempolicy, policy.mode, policy.nodes.data(), kMaskBits);
}

}  // namespace

std::optional<int> numa_node_of_device(const std::string& sysfs, std::string_view pci_address) {
  std::string name(pci_address);
  for (char& c : name) {
    if (c >= 'A' && c <= 'F') c = static_cast<char>(c - 'A' + 'a');
  }
  const auto node = read_number(concat(sysfs, "/bus/pci/devices/", name, "/numa_node"));
  if (!node || *node >= kMostNumaNodes) return std::nullopt;
  return static_cast<int>(*node);
}

bool numa_node_exists(const std::string& sysfs, int node) {
  // A kernel without NUMA has no such folder, and one node.
  return node == 0 || status_of(concat(sysfs, "/devices/system/node/node", node)).has_value();
}

bool has_several_numa_nodes(const std::string& sysfs) {
  // A list such as "0", "0-1" or "0,8".
  const std::string nodes = read_file(sysfs + "/devices/system/node/has_memory").value_or("");
  return nodes.find_first_of("-,") != std::string::npos;
}

bool thread_has_numa_policy() {
  const auto policy = thread_policy();
  return policy && policy->mode != MPOL_DEFAULT;
}

int numa_node_of_thread() {
  const Policy policy = thread_policy().value_or(Policy{});
  for (std::size_t word = 0; word < policy.nodes.size(); ++word) {
    const unsigned long nodes = policy.nodes.at(word);
    if (nodes != 0) return static_cast<int>(word * 64) + std::countr_zero(nodes);
  }
  unsigned node = 0;
  ::syscall(SYS_getcpu, nullptr, &node, nullptr);
  return static_cast<int>(node);
}

std::optional<std::string> why_numa_is_refused() {
  // A kernel that lacks the calls has one node, so nothing is lost there.
  if (thread_policy() || errno == ENOSYS) return std::nullopt;
  return concat("this process may not use the kernel's NUMA calls (", describe_errno(errno),
                "). Docker's default seccomp profile refuses them: run with --cap-add SYS_NICE");
}

void prefer_numa_node(Range range, std::optional<int> node) {
  if (!node) return;
  const Policy policy = preferring(*node);
  ::syscall(SYS_mbind, range.begin, range.bytes, policy.mode, policy.nodes.data(), kMaskBits, 0U);
}

PreferredNumaNode::PreferredNumaNode(std::optional<int> node)
    : previous_(node ? thread_policy() : std::nullopt) {
  if (previous_) set_thread_policy(preferring(*node));
}

PreferredNumaNode::~PreferredNumaNode() {
  if (previous_) set_thread_policy(*previous_);
}

}  // namespace pinledger::os
