#include "os/numa_binding.hpp"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/text.hpp"
#include "os/kernel_file.hpp"

namespace pinledger::os {
namespace {

std::optional<NumaNodes> nodes_of_cpuset(const Procfs& procfs, Pid pid) {
  const std::string status = read_kernel_file(procfs.path(pid, "status")).value_or("");
  for (std::string_view text = status; !text.empty();) {
    std::string_view line = take_until(text, '\n');
    if (take_word(line) == "Mems_allowed_list:") return parse_numa_nodes(take_word(line));
  }
  return std::nullopt;
}

/// The first line of numa_maps has the process's policy, as in "400000 bind=static:0-1 file=...".
std::optional<NumaNodes> nodes_of_policy_in_procfs(const Procfs& procfs, Pid pid) {
  const std::string path = procfs.path(pid, "numa_maps");
  const File file = File::open(path, O_RDONLY | O_NONBLOCK);
  if (!file) throw_if_out_of_descriptors(path);
  // The kernel walks the pages of each mapping that it lists, so ask for no more than one line.
  std::array<char, 64> start{};
  const ssize_t length = ::read(file.descriptor(), start.data(), start.size());
  if (length <= 0) return std::nullopt;
  std::string_view text(start.data(), static_cast<std::size_t>(length));
  std::string_view line = take_until(text, '\n');
  take_word(line);
  std::string_view policy = take_word(line);
  if (!take_until(policy, ':').starts_with("bind")) return std::nullopt;
  return parse_numa_nodes(policy);
}

std::optional<NumaNodes> nodes_of_policy(const Procfs& procfs, Pid pid) {
  int mode = 0;
  std::array<unsigned long, kMostNumaNodes / 64> words{};
  // Docker refuses this call. Relative node numbers are resolved only in procfs.
  if (pid != kSelf ||
      ::syscall(SYS_get_mempolicy, &mode, words.data(), kMostNumaNodes + 1UL, 0UL, 0UL) != 0 ||
      (mode & MPOL_F_RELATIVE_NODES) != 0) {
    return nodes_of_policy_in_procfs(procfs, pid);
  }
  // Every other policy spills over to the remaining nodes.
  constexpr int kFirstFlag = 1 << 8;
  if (mode % kFirstFlag != MPOL_BIND) return std::nullopt;
  NumaNodes nodes;
  for (std::size_t word = 0; word < words.size(); ++word) {
    nodes |= NumaNodes(words.at(word)) << (word * 64);
  }
  return nodes;
}

/// Each line is like "Node 0 MemFree: 1024 kB".
std::optional<NumaMemory> parse_node_meminfo(std::string_view text) {
  std::optional<std::uint64_t> total;
  std::optional<std::uint64_t> free;
  std::uint64_t cache = 0;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    take_word(line);
    take_word(line);
    if (!total) total = find_figure(line, "MemTotal");
    if (!free) free = find_figure(line, "MemFree");
    for (const char* key : {"Active(file)", "Inactive(file)", "SReclaimable"}) {
      cache += find_figure(line, key).value_or(0);
    }
  }
  if (!total || !free) return std::nullopt;
  return NumaMemory{*total, *free + cache};
}

std::optional<NumaMemory> read_node(const std::string& sysfs, std::size_t node) {
  return parse_node_meminfo(
      read_kernel_file(numa_node_folder(sysfs, node) + "/meminfo").value_or(""));
}

}  // namespace

std::optional<NumaNodes> parse_numa_nodes(std::string_view list) {
  NumaNodes nodes;
  while (!list.empty()) {
    std::string_view span = take_until(list, ',');
    const auto first = parse_number(take_until(span, '-'));
    const auto last = span.empty() ? first : parse_number(span);
    if (!first || !last || *last >= nodes.size()) return std::nullopt;
    for (std::size_t node = *first; node <= *last; ++node) nodes.set(node);
  }
  return nodes.any() ? std::optional(nodes) : std::nullopt;
}

std::string format_numa_nodes(const NumaNodes& nodes) {
  std::string list;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    if (nodes[node]) list += concat(list.empty() ? "" : ",", node);
  }
  return list;
}

std::string numa_node_folder(const std::string& sysfs, std::size_t node) {
  return concat(sysfs, "/devices/system/node/node", node);
}

std::optional<NumaMemory> read_numa_memory(const std::string& sysfs, const NumaNodes& nodes) {
  NumaMemory sum;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    if (!nodes[node]) continue;
    const auto memory = read_node(sysfs, node);
    if (!memory) return std::nullopt;
    sum.total += memory->total;
    sum.available += memory->available;
  }
  return sum;
}

NumaNodes numa_nodes_with_memory(const std::string& sysfs) {
  NumaNodes nodes;
  for (const std::string& name : list_kernel_folder(sysfs + "/devices/system/node")) {
    if (!name.starts_with("node")) continue;
    const auto node = parse_number(std::string_view(name).substr(4));
    if (!node || *node >= nodes.size()) continue;
    nodes[*node] = read_node(sysfs, *node).value_or(NumaMemory{}).total > 0;
  }
  return nodes;
}

bool numa_node_has_memory(const std::string& sysfs, int node) {
  const std::string list = read_file(sysfs + "/devices/system/node/has_memory").value_or("");
  return parse_numa_nodes(trimmed(list)).value_or(NumaNodes()).test(static_cast<std::size_t>(node));
}

std::optional<NumaNodes> find_numa_binding(const Procfs& procfs, Pid pid, const NumaNodes& all,
                                           NumaPolicy policy) {
  if (all.count() < 2) return std::nullopt;
  NumaNodes allowed = all;
  // The kernel ignores a restriction that would leave no node.
  const auto restrict_to = [&](const std::optional<NumaNodes>& nodes) {
    if (nodes && (allowed & *nodes).any()) allowed &= *nodes;
  };
  restrict_to(nodes_of_cpuset(procfs, pid));
  if (policy == NumaPolicy::applies) restrict_to(nodes_of_policy(procfs, pid));
  return allowed != all ? std::optional(allowed) : std::nullopt;
}

}  // namespace pinledger::os
