// What fills the node, and the cgroups of CUDA processes.
#include "audit/survey_steps.hpp"
#include "os/cgroup.hpp"

namespace pinledger::audit {
namespace {

struct Bound {
  os::Cgroup cgroup;
  std::optional<std::uint64_t> limit;
};

/// Of equal limits the outermost, where more than one process's use adds up.
Bound find_bound(const std::vector<os::Cgroup>& chain) {
  Bound bound{chain.front(), std::nullopt};
  for (const os::Cgroup& cgroup : chain) {
    const auto limit = os::read_limit(cgroup);
    if (limit && *limit <= bound.limit.value_or(*limit)) bound = {cgroup, limit};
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
  std::uint64_t either = 0;  ///< pinned ranges that no ledger lists
  DistinctBytes borrowed_files;

  void add(const Process& process) {
    shared += process.reserved_bytes(Backing::host_alloc) + process.unreleased_outside_pools;
    anonymous += process.reserved_bytes(Backing::huge_pages);
    if (process.outside) shared += process.outside->allocated + process.outside->driver_allocated;
    borrowed_files.add_borrowed(process);
    const SlabSums unlisted = process.unlisted();
    shared += unlisted.unreleased;
    either += unlisted.reserved(Backing::registered);
    for (const FoundLedger& found : process.ledgers) {
      for (const ledger::SlabRow& slab : found.books.slabs) {
        const bool unreleased = slab.state != ledger::SlabRow::State::reserved;
        if (unreleased && slab.backing == Backing::host_alloc) shared += slab.range.bytes;
        if ((unreleased && slab.backing == Backing::huge_pages) ||
            (slab.backing == Backing::registered && slab.file == os::FileId{})) {
          anonymous += slab.range.bytes;
        }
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

CgroupBooks describe(const Bound& bound, const std::string& workload, const Charged& charged) {
  const auto use = os::read_use(bound.cgroup);
  CgroupBooks books =
      use ? split_use(charged, use->shared, use->anonymous) : split_use(charged, {}, {});
  books.name = bound.cgroup.name;
  books.workload = workload;
  books.limit = bound.limit;
  books.oom_kills = os::read_oom_kills(bound.cgroup);
  if (use) books.cache = use->cache;
  if (use && bound.limit) books.room = use->room_under(*bound.limit);
  return books;
}

CgroupBooks describe_node(const os::Procfs& procfs, const Survey& survey) {
  Charged charged;
  std::uint64_t in_no_cgroup = 0;
  for (const Process& process : survey.processes) {
    charged.add(process);
    in_no_cgroup += process.reserved_bytes(Backing::vmm);
    if (process.outside) in_no_cgroup += process.outside->unpaged;
  }
  const std::string meminfo = procfs.read("meminfo").value_or("");
  CgroupBooks books =
      split_use(charged, os::find_figure(meminfo, "Shmem"), os::find_figure(meminfo, "AnonPages"));
  books.pinned += in_no_cgroup;
  books.limit = os::find_figure(meminfo, "MemTotal");
  books.room = os::find_figure(meminfo, "MemAvailable");
  return books;
}

}  // namespace

void add_cgroups(const os::System& system, Survey& survey) {
  survey.node = describe_node(os::Procfs(system.procfs), survey);
  const os::CgroupFinder finder(system);
  std::map<std::string, std::pair<Bound, const Process*>> bounds;  // with its largest process
  std::map<std::string, Charged> charged;                          // of every cgroup on the way up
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
    survey.cgroups.push_back(describe(entry.first, entry.second->workload.name, charged[name]));
  }
}

}  // namespace pinledger::audit
