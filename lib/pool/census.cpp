#include "pool/census.hpp"

#include "ledger/errors.hpp"

namespace pinledger::detail {
namespace {

using slabs::Generation;
using slabs::SlabInfo;
using enum slabs::SlabState;

template <class Duration>
std::uint64_t milliseconds(Duration time) {
  return static_cast<std::uint64_t>(std::chrono::floor<std::chrono::milliseconds>(time).count());
}

ledger::SlabRow row_of(const SlabInfo& info) {
  using State = ledger::SlabRow::State;
  ledger::SlabRow row{.serial = info.id.serial,
                      .range = info.slab.range,
                      .file = info.slab.file,
                      .file_offset = info.slab.file_offset,
                      .backing = info.slab.kind->traits.label,
                      .borrowed = info.slab.is_borrowed() ? std::uint8_t{1} : std::uint8_t{0}};
  if (info.state == kept_by_driver) row.state = State::kept_by_driver;
  if (info.state == kept_by_child) {
    row.state = State::kept_by_child;
    row.holder_pid = info.child.value_or(0);
  }
  return row;
}

void note_numa_shares(std::span<const SlabInfo> slabs, ledger::PoolRow& pool) {
  pool.numa_shares = {};
  std::map<int, std::uint64_t> by_node;
  for (const SlabInfo& info : slabs) {
    if (!is_reserved(info.state)) continue;
    if (!info.slab.numa.is_known()) return;
    info.slab.numa.add_to(by_node, info.bytes());
  }
  std::vector<ledger::PoolRow::NumaShare> shares;
  shares.reserve(by_node.size());
  for (const auto& [node, bytes] : by_node) {
    shares.push_back({static_cast<std::uint64_t>(node), bytes});
  }
  std::ranges::partial_sort_copy(shares, pool.numa_shares,
                                 [](const auto& a, const auto& b) { return a.bytes > b.bytes; });
}

}  // namespace

Stats Census::stats() {
  // The background thread may move a slab between the table's sums and the heap's.
  constexpr int kMostTries = 4;
  for (int tries = 1;; ++tries) {
    const slabs::SlabTotals totals = slabs_.table.totals();
    const Stats stats = stats_with(totals);
    if (tries == kMostTries || slabs_.table.totals().version == totals.version) return stats;
  }
}

Stats Census::stats_with(const slabs::SlabTotals& totals) {
  Stats stats = totals.counters;
  for (const Generation* generation = slabs_.generations.newest(); generation != nullptr;
       generation = generation->older) {
    const heap::Usage usage = generation->heap->usage();
    stats.allocations += usage.allocations;
    stats.total_allocated_bytes += usage.allocated_bytes;
    stats.frees += usage.frees;
    stats.peak_live_bytes = std::max(stats.peak_live_bytes, usage.peak_live);
    if (generation->heap_is_lost()) continue;
    stats.live_bytes = usage.live;
    stats.padding_bytes = usage.padding;
    stats.pending_bytes = usage.pending;
    stats.free_bytes = usage.free;
    stats.live_blocks = minus_or_zero(usage.allocations, usage.frees);
  }
  stats.reserved_bytes = totals.reserved.bytes;
  stats.slabs = totals.reserved.slabs;
  stats.unreleased_bytes = totals.unreleased.bytes;
  stats.live_bytes += totals.borrowed_live_bytes;
  stats.live_blocks += totals.of(borrowed).slabs;
  stats.padding_bytes +=
      totals.of(borrowed).bytes - totals.borrowed_live_bytes + totals.of(set_aside).bytes;
  for (const Status status : ledger::kFailures) stats.failures += errors_.at(status);
  for (const Status status : ledger::kMisuses) stats.misuses += errors_.at(status);
  stats.declines = declines_;
  stats.budget_bytes = slabs_.budget.limit();
  stats.stream_failures = streams_.progress().failures;
  return stats;
}

void Census::reset_peaks() {
  slabs_.table.reset_peak();
  for (const Generation* generation = slabs_.generations.newest(); generation != nullptr;
       generation = generation->older) {
    generation->heap->reset_peak();
  }
}

std::size_t Census::listed_slabs() const {
  const slabs::SlabTotals totals = slabs_.table.totals();
  return totals.reserved.slabs + totals.unreleased.slabs;
}

void Census::describe_pool(ledger::PoolRow& pool) {
  pool.name = ledger::Name(options_.name);
  pool.group = ledger::Name(options_.group);
  pool.ended = ended_ ? 1 : 0;
  pool.group_budget_bytes = options_.group_budget.value_or(0);
  pool.leak_age_ms = milliseconds(options_.leak_age);
  pool.published_unix_ms = os::unix_milliseconds();
  pool.overflowed_tags = profiler_.tags().overflowed();
  pool.sample_every = options_.sample_every;
  pool.overflowed_stacks = profiler_.stacks().overflowed();
  pool.stream_stall_ms = milliseconds(streams_.progress().longest_stall);
  std::copy(errors_.begin(), errors_.end(), pool.errors_by_status.begin());
  const Generation* generation = slabs_.generations.newest();
  Backing backing = generation != nullptr ? generation->kind->traits.label : options_.backing;
  if (backing == Backing::automatic) {
    backing = backing::pick_automatically(options_.fork, {}, slabs_.system).kind.traits.label;
  }
  pool.backing = static_cast<std::uint64_t>(backing);
  if (generation != nullptr && generation->gpu_numa_node) {
    pool.gpu_numa_node_plus_one = static_cast<std::uint64_t>(*generation->gpu_numa_node) + 1;
  }
  pool.device = (generation != nullptr ? generation->device : options_.device)
                    .value_or(ledger::PoolRow::kNoDevice);
}

std::vector<SlabInfo> Census::list_slabs(ledger::Books& books) {
  auto [slabs, totals] =
      slabs_.table.list({in_heap, borrowed, set_aside, kept_by_driver, kept_by_child});
  books.stats = stats_with(totals);
  books.pool.reserved_by_backing = totals.reserved_by_backing;
  books.pool.omitted_slabs = 0;
  books.slabs.clear();
  for (const SlabInfo& slab : slabs) books.slabs.push_back(row_of(slab));
  note_numa_shares(slabs, books.pool);
  books.pool.inherited_bytes = 0;
  for (const SlabInfo& slab : slabs_.table.empty_slabs()) {
    if (slab.child && slab.state == in_heap) books.pool.inherited_bytes += slab.bytes();
  }
  return std::move(slabs);
}

void Census::count_blocks(Count& count, std::span<const SlabInfo> slabs, Purpose purpose) {
  ledger::Books& books = count.books;
  Stats& stats = books.stats;
  stats.live_bytes = stats.live_blocks = stats.padding_bytes = stats.pending_bytes = 0;
  count.origins = profiler_.stacks().list();
  profile::SiteCount sites(count.origins);
  profile::BlockTally tally(count.origins, profiler_.clock());
  const auto count_live = [&](heap::Stamp stamp, std::size_t bytes) {
    // Its tag is newer than our list. The next count has it.
    if (stamp.tag >= books.tags.size()) return;
    ledger::TagRow& tag = books.tags[stamp.tag];
    tag.live_bytes += bytes;
    ++tag.live_blocks;
    stats.live_bytes += bytes;
    ++stats.live_blocks;
    const bool aged = tag.long_lived == 0 && profiler_.clock().is_aged(stamp);
    if (aged) tag.aged_bytes += bytes;
    sites.add(stamp, bytes, aged);
    if (purpose == Purpose::leak_verdict && tag.long_lived == 0) tally.add(stamp, bytes);
  };
  for (const SlabInfo& slab : slabs) {
    if (slab.state != borrowed && slab.state != set_aside) continue;
    if (slab.state == borrowed) count_live(slab.stamp, slab.slab.borrowed.bytes);
    stats.padding_bytes += slab.bytes() - slab.slab.borrowed.bytes;
  }
  const Generation* generation = slabs_.generations.newest();
  if (generation != nullptr && !generation->heap_is_lost()) {
    count.slots =
        generation->heap->for_each_block([&](heap::BlockInfo block, std::size_t block_bytes) {
          if (block.state() == heap::State::pending) {
            stats.pending_bytes += block_bytes;
            return;
          }
          count_live(block.stamp(), block_bytes - block.padding());
          stats.padding_bytes += block.padding();
        });
  }
  books.sites = sites.sites(books.tags);
  if (purpose != Purpose::leak_verdict) return;
  count.cohorts = tally.cohorts();
  profiler_.stacks().sweep(sites.origins_in_use());
}

Census::Count Census::count(Purpose purpose) {
  profiler_.tick();
  Count count;
  ledger::Books& books = count.books;
  describe_pool(books.pool);
  for (const TagStats& tag : profiler_.tags().list()) {
    books.tags.push_back({.name = ledger::Name(tag.name), .long_lived = tag.long_lived ? 1U : 0U});
  }
  count_blocks(count, list_slabs(books), purpose);
  return count;
}

void Census::refresh_slabs(ledger::Books& books, SlabList list) {
  if (list == SlabList::whole) {
    list_slabs(books);
  } else {
    const slabs::SlabTotals totals = slabs_.table.totals();
    books.stats = stats_with(totals);
    books.pool.reserved_by_backing = totals.reserved_by_backing;
    books.pool.omitted_slabs = totals.reserved.slabs + totals.unreleased.slabs;
    books.slabs.clear();
  }
  // The tags must add up to these.
  books.stats.live_bytes = books.stats.live_blocks = 0;
  for (const ledger::TagRow& tag : books.tags) {
    books.stats.live_bytes += tag.live_bytes;
    books.stats.live_blocks += tag.live_blocks;
  }
}

}  // namespace pinledger::detail
