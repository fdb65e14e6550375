// The memory limits of CUDA processes, and what fills them.
#include "audit/survey_steps.hpp"
#include "os/kernel_file.hpp"

namespace pinledger::audit {
namespace {

struct Bound {
  os::Cgroup cgroup;
  /// The cgroup itself and those above it, as far as they have limits.
  std::vector<std::pair<os::Cgroup, os::CgroupLimit>> limits;
};

/// The cgroup with the lowest limit. Of equal limits the outermost, where more than one process's
/// use adds up.
Bound find_bound(const std::vector<os::Cgroup>& chain) {
  Bound bound{chain.front(), {}};
  for (const os::Cgroup& cgroup : chain) {
    const auto limit = os::read_limit(cgroup);
    if (!limit) continue;
    if (bound.limits.empty() || limit->bytes <= bound.limits.front().second.bytes) {
      bound = {cgroup, {}};
    }
    bound.limits.emplace_back(cgroup, *limit);
  }
  return bound;
}

std::uint64_t resident_bytes(const Process& process) {
  return process.seen.anonymous_bytes.value_or(0) + process.seen.shared_bytes.value_or(0);
}

/// Pinned memory, by the figure of the cgroup's that holds it.
struct Charged {
  std::uint64_t shared = 0;
  std::uint64_t anonymous = 0;
  std::uint64_t either = 0;  ///< huge pages and pinned ranges that no ledger lists
  std::uint64_t vmm = 0;     ///< in none of them
  DistinctBytes borrowed_files;

  void add(const Process& process) {
    shared += process.reserved_bytes(Backing::host_alloc) + process.unreleased_outside_pools;
    vmm += process.reserved_bytes(Backing::vmm);
    if (process.outside) shared += process.outside->allocated + process.outside->driver_allocated;
    borrowed_files.add_borrowed(process);
    const SlabSums unlisted = process.unlisted();
    shared += unlisted.unreleased;
    either += unlisted.reserved(Backing::registered) + unlisted.reserved(Backing::huge_pages);
    for (const FoundLedger& found : process.ledgers) {
      for (const ledger::SlabRow& slab : found.books.slabs) {
        const bool unreleased = slab.state != ledger::SlabRow::State::reserved;
        if (unreleased && slab.backing == Backing::host_alloc) shared += slab.range.bytes;
        const bool is_private = slab.file == os::FileId{};
        if (slab.backing == Backing::huge_pages)
          (is_private ? anonymous : shared) += slab.range.bytes;
        if (slab.backing == Backing::registered && is_private) anonymous += slab.range.bytes;
      }
    }
  }
};

CgroupBooks split_use(const Charged& charged, std::optional<std::uint64_t> shared,
                      std::optional<std::uint64_t> anonymous) {
  // The kernel's figures bound ours, so that an estimate can't make the use look higher than it is.
  const std::uint64_t pinned_anonymous =
      std::min(charged.anonymous + charged.either, anonymous.value_or(UINT64_MAX));
  const std::uint64_t not_anonymous =
      charged.either - minus_or_zero(pinned_anonymous, charged.anonymous);
  const std::uint64_t pinned_shared = std::min(
      charged.shared + charged.borrowed_files.total() + not_anonymous, shared.value_or(UINT64_MAX));
  CgroupBooks books;
  books.pinned = pinned_shared + pinned_anonymous;
  if (shared) books.shared = *shared - pinned_shared;
  if (anonymous) books.anonymous = *anonymous - pinned_anonymous;
  return books;
}

using ChargedByCgroup = std::map<std::string, Charged>;

CgroupBooks describe(const Bound& bound, const std::string& workload,
                     const ChargedByCgroup& charged) {
  const auto use = os::read_use(bound.cgroup);
  const Charged& own = charged.at(bound.cgroup.name);
  CgroupBooks books = use ? split_use(own, use->shared, use->anonymous) : split_use(own, {}, {});
  books.name = bound.cgroup.name;
  books.uncharged = own.vmm;
  books.workload = workload;
  books.oom_kills = os::read_oom_kills(bound.cgroup);
  if (use) books.cache = use->cache;
  for (const auto& [cgroup, limit] : bound.limits) {
    const os::MemoryLimit read =
        os::read_cgroup_limit(cgroup, limit, {.unseen = charged.at(cgroup.name).vmm});
    if (!books.limit) {
      books.limit = read.bytes;
      books.limit_is_high = limit.is_high;
      books.room = read.room;
    } else if (read.room && read.room < books.room) {
      books.room = read.room;
      books.tighter_limit = read.source;
    }
  }
  return books;
}

CgroupBooks describe_node(const os::System& system, const Survey& survey) {
  Charged charged;
  std::uint64_t unpaged = 0;
  for (const Process& process : survey.processes) {
    charged.add(process);
    if (process.outside) unpaged += process.outside->unpaged;
  }
  const auto node = os::read_node_limit(system);
  CgroupBooks books =
      node ? split_use(charged, node->shared, node->anonymous) : split_use(charged, {}, {});
  books.pinned += charged.vmm + unpaged;
  if (node) {
    books.limit = node->bytes;
    books.room = node->room;
    books.hugetlb = node->hugetlb;
  }
  return books;
}

void add_cgroups(const os::System& system, Survey& survey) {
  const os::CgroupFinder finder(system);
  std::map<std::string, std::pair<Bound, const Process*>> bounds;  // with its largest process
  ChargedByCgroup charged;                                         // of every cgroup on the way up
  for (Process& process : survey.processes) {
    const std::vector<os::Cgroup> chain = finder.memory_cgroups_in(process.membership);
    if (chain.empty()) continue;
    const Bound bound = find_bound(chain);
    process.cgroup = bound.cgroup.name;
    const Process*& largest =
        bounds.try_emplace(process.cgroup, bound, &process).first->second.second;
    if (resident_bytes(process) > resident_bytes(*largest)) largest = &process;
    for (const os::Cgroup& cgroup : chain) charged[cgroup.name].add(process);
  }
  for (const auto& [name, entry] : bounds) {
    survey.cgroups.push_back(describe(entry.first, entry.second->workload.name, charged));
  }
}

void add_numa_bindings(const os::System& system, Survey& survey) {
  const os::NumaNodes all = os::numa_nodes_with_memory(system.sysfs);
  std::map<std::string, std::pair<os::NumaNodes, std::vector<os::Pid>>> bound;
  for (const Process& process : survey.processes) {
    if (const auto nodes = os::find_numa_binding(os::Procfs(system.procfs), process.pid(), all)) {
      auto& entry = bound[os::format_numa_nodes(*nodes)];
      entry.first = *nodes;
      entry.second.push_back(process.pid());
    }
  }
  for (const auto& [name, entry] : bound) {
    if (const auto limit = os::read_numa_limit(system, entry.first, all)) {
      survey.numa_bindings.push_back({name, *limit, entry.second});
    }
  }
}

}  // namespace

void add_limits(const os::System& system, Survey& survey) {
  try {
    survey.node = describe_node(system, survey);
    add_cgroups(system, survey);
    add_numa_bindings(system, survey);
  } catch (const os::OutOfDescriptors&) {  // NOLINT(bugprone-empty-catch): the rest stays absent
  }
}

}  // namespace pinledger::audit
