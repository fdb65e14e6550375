// What pinledger knows about a node at one moment. A figure that can't be read is absent.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/process_sample.hpp"
#include "audit/slab_sums.hpp"
#include "ledger/encoding.hpp"
#include "os/memory_limits.hpp"
#include "os/system.hpp"
#include "os/workload.hpp"

namespace pinledger::audit {

struct FoundLedger {
  std::string path;
  os::FileId id;
  ledger::Books books;
};

/// A forked process that alone keeps freed memory alive.
struct Holder {
  os::Pid pid = 0;
  std::string name;
  std::uint64_t bytes = 0;
};

/// A process's pinned memory outside its pools, estimated from its mappings.
struct OutsidePools {
  std::uint64_t allocated = 0;  ///< as by cudaHostAlloc: in the pin counters and in the cgroup
  std::uint64_t unpaged = 0;    ///< write-combined or from cuMemCreate: in neither
  std::uint64_t driver_allocated = 0;
  std::uint64_t driver_unpaged = 0;
  os::Mappings shared_files;  ///< which it may have registered
  bool in_doubt = false;      ///< slabs with no known address may be among these mappings

  [[nodiscard]] std::uint64_t driver_bytes() const { return driver_allocated + driver_unpaged; }
};

/// One that uses CUDA, has a ledger, or holds what such a process left.
struct Process {
  ProcessSample seen;
  std::string name;  ///< empty if it can't be read
  os::Workload workload;
  std::string membership;  ///< its cgroup file in procfs
  std::string cgroup;      ///< the one whose limit binds it
  std::vector<FoundLedger> ledgers;
  SlabSums over_limit;  ///< of its pools past kMostLedgersPerProcess
  bool has_unread_ledger = false;
  std::optional<FoundLedger> watch;  ///< the books of `pinledger run`
  std::optional<OutsidePools> outside;
  std::vector<Holder> holders;
  std::uint64_t unreleased_outside_pools = 0;

  [[nodiscard]] os::Pid pid() const { return seen.pid; }
  [[nodiscard]] std::uint64_t sum_of(std::uint64_t Stats::*figure) const;
  [[nodiscard]] std::uint64_t reserved_bytes(Backing backing) const;
  /// The slabs that are in no list of `ledgers`.
  [[nodiscard]] SlabSums unlisted() const;
  [[nodiscard]] std::optional<std::uint64_t> untracked_bytes() const;
  [[nodiscard]] std::optional<std::uint64_t> unreleased_bytes() const;
};

struct CgroupBooks {
  std::string name;
  std::string workload;
  std::optional<std::uint64_t> limit;
  bool limit_is_high = false;  ///< it is memory.high, and not memory.max
  /// As a pool reckons it: the least that this limit or one above it leaves.
  std::optional<std::uint64_t> room;
  std::string tighter_limit;  ///< the one above it that sets `room`, or empty
  std::uint64_t pinned = 0;
  std::uint64_t uncharged = 0;          ///< in `vmm` slabs, which a cgroup's `pinned` leaves out
  std::optional<std::uint64_t> shared;  ///< these two without what is pinned
  std::optional<std::uint64_t> anonymous;
  std::optional<std::uint64_t> cache;
  std::optional<std::uint64_t> oom_kills;
  std::optional<std::uint64_t> hugetlb;  ///< only the node has this
};

/// NUMA nodes to which processes are bound, so that the other nodes' memory is of no use to them.
struct NumaBinding {
  std::string nodes;  ///< such as "0,1"
  os::MemoryLimit limit;
  std::vector<os::Pid> pids;
};

/// The node's pin references by what explains them. They add up to `total`.
struct NodePins {
  std::uint64_t total = 0;
  std::uint64_t pools = 0;
  std::uint64_t untracked = 0;
  std::uint64_t driver = 0;
  std::uint64_t rdma = 0;
  std::uint64_t shared_files = 0;
  /// Absent if a process could not be read in full, since its memory would seem to be nobody's.
  std::optional<std::uint64_t> unattributed;
};

/// Why a file that is named like a ledger was left out.
enum class Skip { unreadable, not_a_file, malformed, newer_version, wrong_process, over_limit };

inline constexpr std::size_t kMostLedgersPerProcess = 256;

/// The files that a forked child mapped when it was first seen. It can have inherited no other.
struct FirstSample {
  std::uint64_t born_at_tick = 0;
  std::set<os::FileId> files;
};
using FirstSamples = std::map<os::Pid, FirstSample>;

struct Survey {
  std::vector<Process> processes;       ///< by rising pid
  std::vector<ProcessSample> everyone;  ///< the same
  std::vector<CgroupBooks> cgroups;
  std::vector<NumaBinding> numa_bindings;
  std::optional<NodePins> pins;
  FirstSamples first_samples;  ///< for the next survey
  CgroupBooks node;            ///< as if it were a cgroup with no name, whose limit is its RAM
  std::map<Skip, std::uint64_t> skipped;
  std::uint64_t removed = 0;              ///< dead ledgers
  std::uint64_t reserved_over_limit = 0;  ///< in the ledgers that were skipped for that
  bool folder_readable = false;
  bool sees_only_some = false;  ///< of the node's processes: in a container, or under hidepid

  [[nodiscard]] bool procfs_readable() const { return !everyone.empty(); }
  [[nodiscard]] std::size_t count_of(bool ProcessSample::*property) const;
  [[nodiscard]] const Process* find(os::Pid pid) const;
};

struct SurveyOptions {
  std::string ledger_folder = ledger::directory();
  ledger::Detail detail = ledger::Detail::without_sites;
  std::optional<os::Pid> only{};  // NOLINT(readability-redundant-member-init)
};

/// Finds ledgers in their folder and through the maps of every process, which reaches into
/// containers. Removes the dead ones in the folder. It walks no page table and waits for no writer.
Survey take_survey(const os::System& system, const SurveyOptions& options,
                   const FirstSamples& earlier = {});

/// The latest books of a ledger that a survey found, if it is still there.
std::optional<ledger::Books> read_again(const FoundLedger& found);

// What several processes pin is counted once in these.
std::uint64_t distinct_reserved_bytes(const Survey& survey);
std::uint64_t distinct_shared_file_bytes(const Survey& survey);

}  // namespace pinledger::audit
