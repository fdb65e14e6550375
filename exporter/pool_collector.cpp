#include "exporter/collectors.hpp"

namespace pinledger::exporter {
namespace {

constexpr Metric kReserved{"pinledger_reserved_bytes",
                           "Memory in the pool's slabs, by the ledger."};
constexpr Metric kStates{"pinledger_pool_bytes",
                         "Reserved memory by state. Live is what callers asked for."};
constexpr Metric kInherited{"pinledger_inherited_bytes",
                            "The free memory that the pool can't release, since a forked child "
                            "maps it too."};
constexpr Metric kDrift{"pinledger_drift_bytes",
                        "Reserved memory less the sum of its states. Anything but 0 is a fault."};
constexpr Metric kNuma{"pinledger_numa_bytes", "Reserved memory by the NUMA node that it lies on."};
constexpr Metric kFar{"pinledger_far_from_gpu_bytes",
                      "Reserved memory on another NUMA node than the pool's GPU."};
constexpr Metric kSlabs{"pinledger_slabs", "Slabs and pinned ranges in the pool."};
constexpr Metric kPeakReserved{"pinledger_peak_reserved_bytes",
                               "The most memory that the pool has had reserved."};
constexpr Metric kPeakLive{"pinledger_peak_live_bytes", "The most memory that has been live."};
constexpr Metric kBudget{"pinledger_budget_bytes",
                         "The most that reserved and unreleased memory may add up to."};
constexpr Metric kGroupBudget{"pinledger_group_budget_bytes",
                              "The budget that the pool shares with the others of its group."};
constexpr Metric kTagLive{"pinledger_tag_live_bytes", "Live memory by tag."};
constexpr Metric kTagBlocks{"pinledger_tag_live_blocks", "Live blocks by tag."};
constexpr Metric kTagAged{"pinledger_tag_aged_bytes",
                          "Memory that has been live for longer than leak_age, by tag."};
constexpr Metric kStall{"pinledger_stream_stall_seconds",
                        "The longest time that a stream with pending blocks has passed none."};
constexpr Metric kEnded{"pinledger_pool_ended",
                        "1 if the pool has ended and left memory behind, else 0."};
constexpr Metric kPublished{"pinledger_ledger_timestamp_seconds",
                            "When the process last brought its ledger up to date."};

void collect_reserved(const ledger::PoolRow& pool, const Labels& labels, Families& out) {
  const bool has_device = pool.device != ledger::PoolRow::kNoDevice;
  const auto& by_backing = pool.reserved_by_backing;
  const bool is_empty =
      std::all_of(by_backing.begin(), by_backing.end(), [](auto bytes) { return bytes == 0; });
  for (std::size_t backing = 0; backing < by_backing.size(); ++backing) {
    // An empty pool shows as a zero under the backing that it would use.
    if (by_backing.at(backing) == 0 && !(is_empty && backing == pool.backing)) continue;
    out.add(kReserved,
            labels + Labels{{"device", has_device ? std::to_string(pool.device) : "none"},
                            {"backing", std::string(name_of(static_cast<Backing>(backing)))}},
            by_backing.at(backing));
  }
}

void collect_placement(const ledger::PoolRow& pool, const Labels& labels, Families& out) {
  std::map<std::uint64_t, std::uint64_t> by_node;  // a damaged ledger may repeat one
  for (const auto& [node, bytes] : pool.numa_shares) {
    if (bytes > 0) by_node[node] += bytes;
  }
  for (const auto& [node, bytes] : by_node) {
    out.add(kNuma, labels + Labels{{"numa_node", std::to_string(node)}}, bytes);
  }
  if (const auto far = pool.bytes_far_from_gpu()) out.add(kFar, labels, *far);
}

void collect_pool(const ledger::Books& books, const Labels& labels, Families& out) {
  const Stats& stats = books.stats;
  collect_reserved(books.pool, labels, out);
  collect_placement(books.pool, labels, out);
  out.add(kStates, labels + Labels{{"state", "live"}}, stats.live_bytes);
  out.add(kStates, labels + Labels{{"state", "padding"}}, stats.padding_bytes);
  out.add(kStates, labels + Labels{{"state", "pending"}}, stats.pending_bytes);
  out.add(kStates, labels + Labels{{"state", "free"}}, stats.free_bytes);
  out.add(kInherited, labels, books.pool.inherited_bytes);
  out.add(kDrift, labels, books.pool.drift_bytes);
  out.add(kSlabs, labels, stats.slabs);
  out.add(kPeakReserved, labels, stats.peak_reserved_bytes);
  out.add(kPeakLive, labels, stats.peak_live_bytes);
  if (stats.budget_bytes != kUnlimited) out.add(kBudget, labels, stats.budget_bytes);
  if (!books.pool.group.view().empty() && books.pool.group_budget_bytes != kUnlimited) {
    out.add(kGroupBudget, labels + Labels{{"group", std::string(books.pool.group.view())}},
            books.pool.group_budget_bytes);
  }
  out.add(kStall, labels, static_cast<double>(books.pool.stream_stall_ms) / 1e3);
  out.add(kEnded, labels, books.pool.ended != 0);
  out.add(kPublished, labels, books.pool.published_unix_ms / 1000);
  for (const ledger::TagRow& tag : books.tags) {
    const Labels tagged = labels + Labels{{"tag", std::string(tag.name.view())}};
    out.add(kTagLive, tagged, tag.live_bytes);
    out.add(kTagBlocks, tagged, tag.live_blocks);
    out.add(kTagAged, tagged, tag.aged_bytes);
  }
}

}  // namespace

Labels labels_of(const audit::Process& process) {
  return {{"pid", std::to_string(process.pid())}, {"process", process.name}};
}

Labels labels_of(const audit::Process& process, const ledger::Books& books) {
  return labels_of(process) + Labels{{"pool", std::string(books.pool.name.view())}};
}

void collect_pools(const audit::Survey& survey, Families& out) {
  for (const audit::Process& process : survey.processes) {
    for (const audit::FoundLedger& found : process.ledgers) {
      collect_pool(found.books, labels_of(process, found.books), out);
    }
  }
}

}  // namespace pinledger::exporter
