// What a ledger says. The rows are stored as they stand here, so a field is never moved or
// removed, and new ones go at the end. A reader sees zeros in those that the writer lacked.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <pinledger/options.hpp>
#include <pinledger/stats.hpp>

#include "base/range.hpp"
#include "os/file.hpp"
#include "profile/leak.hpp"
#include "profile/tag_table.hpp"

namespace pinledger::ledger {

using profile::kLongestName;
using profile::kMostTags;
inline constexpr std::size_t kMostSlabs = 8192;
inline constexpr std::size_t kMostMoments = 120;

/// Any bytes; make them printable before showing them.
class Name {
 public:
  Name() = default;
  explicit Name(std::string_view text)
      : length_(static_cast<std::uint8_t>(text.copy(bytes_.data(), kLongestName))) {}

  [[nodiscard]] std::string_view view() const {
    return {bytes_.data(), std::min<std::size_t>(length_, kLongestName)};
  }

 private:
  std::array<char, kLongestName> bytes_{};
  std::uint8_t length_ = 0;
};

struct PoolRow {
  static constexpr std::int64_t kNoDevice = -1;

  Name name;
  Name group;
  std::int64_t device = kNoDevice;
  std::uint64_t backing = 0;  ///< of new slabs
  std::uint64_t ended = 0;    ///< 1 if the pool has ended and left memory behind
  std::uint64_t group_budget_bytes = 0;
  std::uint64_t leak_age_ms = 0;
  std::uint64_t published_unix_ms = 0;
  std::uint64_t omitted_slabs = 0;    ///< those past kMostSlabs; the totals include them
  std::uint64_t overflowed_tags = 0;  ///< requests for a new tag past kMostTags
  std::uint64_t stream_stall_ms = 0;  ///< the longest that a stream with pending blocks has stood
  std::array<std::uint64_t, 8> reserved_by_backing{};
  std::array<std::uint64_t, 32> errors_by_status{};
  std::uint64_t sample_every = 0;
  std::uint64_t overflowed_stacks = 0;  ///< samples that found the table of stacks full
  std::uint64_t omitted_sites = 0;      ///< the smallest, past profile::kMostSites
  std::uint64_t watched = 0;            ///< 1 if this is no pool, but the books of `pinledger run`
  /// Free bytes in empty slabs that a forked child maps too. The pool can't give these back.
  std::uint64_t inherited_bytes = 0;
  /// Reserved less live, padding, pending and free, when the pool was last at rest. It must be 0.
  std::int64_t drift_bytes = 0;

  /// Where the reserved bytes lie, largest share first. All are 0 unless that is known for every
  /// slab.
  struct NumaShare {
    std::uint64_t node = 0;
    std::uint64_t bytes = 0;
  };
  std::array<NumaShare, 16> numa_shares{};
  std::uint64_t gpu_numa_node_plus_one = 0;  ///< 0 if it is not known
  std::uint64_t judges_sites = 0;   ///< 1 if `leaks` has the verdicts, and not the tags' trends
  std::uint64_t omitted_leaks = 0;  ///< the last, past profile::kMostLeaks

  /// The reserved bytes on other NUMA nodes than the owner's GPU. Absent if that is not known.
  [[nodiscard]] std::optional<std::uint64_t> bytes_far_from_gpu() const {
    if (gpu_numa_node_plus_one == 0 || numa_shares.front().bytes == 0) return std::nullopt;
    std::uint64_t far = 0;
    for (const NumaShare& share : numa_shares) {
      if (share.node + 1 != gpu_numa_node_plus_one) far += share.bytes;
    }
    return far;
  }
};

/// How a tag has kept growing, or all zero. It is the only verdict in older ledgers.
struct GrowthTrend {
  static constexpr std::uint64_t kRisesOfALeak = 4;

  std::uint64_t rises = 0;
  std::uint64_t bytes = 0;
  std::uint64_t milliseconds = 0;
};

struct TagRow {
  Name name;
  std::uint64_t live_bytes = 0;
  std::uint64_t live_blocks = 0;
  std::uint64_t aged_bytes = 0;
  std::uint64_t long_lived = 0;
  GrowthTrend live_trend{};
  GrowthTrend aged_trend{};
};

struct SlabRow {
  enum class State : std::uint8_t { reserved = 0, kept_by_driver = 1, kept_by_child = 2 };

  std::uint64_t serial = 0;  ///< never reused within a pool
  Range range;
  os::FileId file;  ///< zero for private memory
  std::uint64_t file_offset = 0;
  Backing backing = Backing::host_alloc;
  State state = State::reserved;
  std::uint8_t borrowed = 0;  ///< 1 for a range given to Pool::pin
  std::uint8_t unused = 0;
  std::int32_t holder_pid = 0;  ///< for kept_by_child, in the writer's PID namespace
};

struct ProcessRow {
  Name name;
  Name workload;
  Name rank;
  Name limit_source;         ///< of the last moment
  std::uint64_t exited = 0;  ///< 1 if it has called exit()
};

/// A point in a record's history.
struct Moment {
  static constexpr std::uint64_t kUnknown = UINT64_MAX;
  static std::optional<std::uint64_t> known(std::uint64_t figure) {
    return figure != kUnknown ? std::optional(figure) : std::nullopt;
  }
  struct Tag {
    std::uint64_t number = 0;
    std::uint64_t live_bytes = 0;
  };

  std::uint64_t unix_ms = 0;
  std::uint64_t reserved_bytes = 0;
  std::uint64_t live_bytes = 0;
  std::uint64_t pending_bytes = 0;
  std::uint64_t unreleased_bytes = 0;
  std::uint64_t process_anonymous_bytes = kUnknown;
  std::uint64_t process_shared_bytes = kUnknown;
  // The memory limit with the least room left, and the use of all processes under it.
  std::uint64_t limit_bytes = 0;
  std::uint64_t room_bytes = kUnknown;
  std::uint64_t anonymous_bytes = kUnknown;
  std::uint64_t shared_bytes = kUnknown;
  std::array<Tag, 8> tags{};  ///< the largest
};

struct Books {
  PoolRow pool;
  Stats stats{};
  std::vector<TagRow> tags;
  std::vector<SlabRow> slabs;
  std::vector<profile::Site> sites;  ///< largest first
  std::vector<profile::Leak> leaks;  ///< worst first
  // Only a record has these.
  std::optional<ProcessRow> process;
  std::vector<Moment> history;  ///< oldest first
};

}  // namespace pinledger::ledger
