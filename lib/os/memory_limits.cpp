#include "os/memory_limits.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "os/kernel_file.hpp"
#include "os/memory.hpp"

namespace pinledger::os {
namespace {

using Kind = MemoryLimit::Kind;

/// `available` is what the kernel's own figures leave under the limit.
MemoryLimit make_limit(Kind kind, std::string source, std::uint64_t bytes,
                       std::optional<std::uint64_t> available, PoolUse pools) {
  MemoryLimit limit;
  limit.kind = kind;
  limit.source = std::move(source);
  limit.bytes = bytes;
  limit.pools = pools;
  if (available) {
    limit.room =
        std::min(minus_or_zero(*available, pools.unseen), minus_or_zero(bytes, pools.total));
  }
  return limit;
}

/// ZFS gives its cache back when memory runs short, down to a minimum. MemAvailable leaves it out.
std::uint64_t spare_zfs_cache(const std::string& procfs_root) {
  const auto stats = read_kernel_file(procfs_root + "/spl/kstat/zfs/arcstats");
  if (!stats) return 0;
  std::optional<std::uint64_t> size;
  std::optional<std::uint64_t> minimum;
  for (std::string_view text = *stats; !text.empty();) {
    std::string_view line = take_until(text, '\n');
    const std::string_view name = take_word(line);
    take_word(line);  // the type
    if (name == "size") size = parse_number(take_word(line));
    if (name == "c_min") minimum = parse_number(take_word(line));
  }
  return size && minimum ? minus_or_zero(*size, *minimum) : 0;
}

std::optional<std::uint64_t> hugetlb_bytes(std::string_view meminfo) {
  if (const auto of_all_sizes = find_figure(meminfo, "Hugetlb")) return of_all_sizes;
  const auto pages = find_figure(meminfo, "HugePages_Total");
  const auto page = find_figure(meminfo, "Hugepagesize");
  return pages && page ? std::optional(*pages * *page) : std::nullopt;
}

}  // namespace

std::optional<MemoryLimit> read_node_limit(const System& system, PoolUse pools) {
  const std::string meminfo = read_kernel_file(system.procfs + "/meminfo").value_or("");
  const auto total = find_figure(meminfo, "MemTotal");
  if (!total) return std::nullopt;
  auto available = find_figure(meminfo, "MemAvailable");
  // A container can be shown its own meminfo beside the cache of its far larger host.
  if (const std::uint64_t zfs = spare_zfs_cache(system.procfs);
      available && *available + zfs <= *total) {
    *available += zfs;
  }
  MemoryLimit limit = make_limit(Kind::node, "the node", *total, available, pools);
  limit.anonymous = find_figure(meminfo, "AnonPages");
  limit.shared = find_figure(meminfo, "Shmem");
  limit.hugetlb = hugetlb_bytes(meminfo);
  return limit;
}

MemoryLimit read_cgroup_limit(const Cgroup& cgroup, CgroupLimit limit, PoolUse pools) {
  const auto use = read_use(cgroup);
  std::optional<std::uint64_t> available;
  if (use) available = minus_or_zero(limit.bytes, minus_or_zero(use->total, use->cache));
  MemoryLimit read =
      make_limit(Kind::cgroup,
                 concat("cgroup ", printable(cgroup.name), limit.is_high ? " (memory.high)" : ""),
                 limit.bytes, available, pools);
  if (use) read.anonymous = use->anonymous;
  if (use) read.shared = use->shared;
  return read;
}

std::optional<MemoryLimit> read_numa_limit(const System& system, const NumaNodes& nodes,
                                           const NumaNodes& all, PoolUse pools) {
  auto memory = read_numa_memory(system.sysfs, nodes);
  if (!memory) return std::nullopt;
  // ZFS does not say where its cache lies. What the other nodes can't be holding must be here.
  if (const std::uint64_t zfs = spare_zfs_cache(system.procfs)) {
    if (const auto rest = read_numa_memory(system.sysfs, all & ~nodes)) {
      memory->available += minus_or_zero(zfs, minus_or_zero(rest->total, rest->available));
    }
  }
  return make_limit(
      Kind::numa,
      concat(nodes.count() > 1 ? "the set of NUMA nodes " : "NUMA node ", format_numa_nodes(nodes)),
      memory->total, memory->available, pools);
}

const std::vector<MemoryLimits::Scope>& MemoryLimits::locate(NumaPolicy policy) {
  if (!numa_nodes_) numa_nodes_ = numa_nodes_with_memory(system_.sysfs);
  const auto binding = find_numa_binding(procfs_, kSelf, *numa_nodes_, policy);
  std::string membership = read_kernel_file(procfs_.path(kSelf, "cgroup")).value_or("");
  const bool moved = scopes_.empty() || membership != membership_;
  if (!moved && binding == binding_) return scopes_;

  std::vector<Cgroup> cgroups = cgroups_;
  if (moved) {
    cgroups = CgroupFinder(system_).memory_cgroups_in(membership);
    // Outermost first, so that a limit which v1 repeats in children is named where it was set.
    std::reverse(cgroups.begin(), cgroups.end());
  }
  std::vector<Scope> scopes{{Kind::node, {system_.procfs + "/meminfo"}}};
  for (const Cgroup& cgroup : cgroups) scopes.push_back({Kind::cgroup, {cgroup.directory}});
  if (binding) {
    scopes.push_back({Kind::numa, {}});
    for (std::size_t node = 0; node < binding->size(); ++node) {
      if ((*binding)[node]) scopes.back().paths.push_back(numa_node_folder(system_.sysfs, node));
    }
  }
  binding_ = binding;
  membership_ = std::move(membership);
  cgroups_ = std::move(cgroups);
  scopes_ = std::move(scopes);
  return scopes_;
}

std::vector<MemoryLimit> MemoryLimits::read(const PoolUseIn& pool_use_in) const {
  std::vector<MemoryLimit> limits;
  auto node = read_node_limit(system_, pool_use_in(scopes_.at(0)));
  if (!node) {
    const auto pages = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES));
    node = make_limit(Kind::node, "the node", pages * page_size(), std::nullopt, {});
  }
  limits.push_back(std::move(*node));
  for (std::size_t level = 0; level < cgroups_.size(); ++level) {
    if (const auto limit = read_limit(cgroups_[level])) {
      limits.push_back(read_cgroup_limit(cgroups_[level], *limit, pool_use_in(scopes_[level + 1])));
    }
  }
  if (binding_ && numa_nodes_) {
    auto numa = read_numa_limit(system_, *binding_, *numa_nodes_, pool_use_in(scopes_.back()));
    if (numa) limits.push_back(std::move(*numa));
  }
  return limits;
}

const MemoryLimit& MemoryLimits::lowest_of(const std::vector<MemoryLimit>& limits) {
  return *std::min_element(limits.begin(), limits.end(), [](const auto& a, const auto& b) {
    return std::pair(a.kind == Kind::numa, a.bytes) < std::pair(b.kind == Kind::numa, b.bytes);
  });
}

MemoryLimit MemoryLimits::lowest() {
  locate();
  return lowest_of(read([](const Scope& /*scope*/) { return PoolUse{}; }));
}

MemoryLimit MemoryLimits::tightest(std::uint64_t vmm_bytes) {
  locate();
  const auto limits =
      read([&](const Scope& scope) { return PoolUse{scope.kind == Kind::cgroup ? vmm_bytes : 0}; });
  return *std::min_element(limits.begin(), limits.end(), [](const auto& a, const auto& b) {
    return a.room.value_or(a.bytes) < b.room.value_or(b.bytes);
  });
}

}  // namespace pinledger::os
