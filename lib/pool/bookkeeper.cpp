#include "pool/bookkeeper.hpp"

#include "ledger/errors.hpp"
#include "ledger/residency.hpp"

#include "base/text.hpp"
#include "os/exit.hpp"

namespace pinledger::detail {
namespace {

using Standing = Holding::Standing;

template <class Duration>
std::uint64_t milliseconds(Duration time) {
  return static_cast<std::uint64_t>(std::chrono::floor<std::chrono::milliseconds>(time).count());
}

ledger::SlabRow row_of(const Holding& holding) {
  using State = ledger::SlabRow::State;
  ledger::SlabRow record{
      .serial = holding.serial,
      .range = holding.slab.range,
      .file = holding.slab.file,
      .file_offset = holding.slab.file_offset,
      .backing = holding.slab.backing,
      .borrowed = holding.slab.borrowed.bytes > 0 ? std::uint8_t{1} : std::uint8_t{0}};
  if (holding.standing == Standing::kept_by_driver) record.state = State::kept_by_driver;
  if (holding.standing == Standing::kept_by_child) {
    record.state = State::kept_by_child;
    record.holder_pid = holding.child.value_or(0);
  }
  return record;
}

/// A count that runs beside other threads can meet the same memory in two blocks.
void reconcile(ledger::Books& books) {
  Stats& stats = books.stats;
  std::uint64_t left = stats.reserved_bytes;
  const auto limit = [&left](std::uint64_t& bytes) {
    bytes = std::min(bytes, left);
    left -= bytes;
  };
  stats.live_bytes = stats.live_blocks = 0;
  for (ledger::TagRow& tag : books.tags) {
    limit(tag.live_bytes);
    tag.aged_bytes = std::min(tag.aged_bytes, tag.live_bytes);
    stats.live_bytes += tag.live_bytes;
    stats.live_blocks += tag.live_blocks;
  }
  limit(stats.padding_bytes);
  limit(stats.pending_bytes);
  stats.free_bytes = left;
}

}  // namespace

void Bookkeeper::open_ledger() {
  const std::lock_guard lock(ledger_mutex_);
  publisher_ = std::make_unique<Publisher>(pool_.options, pool_.system, books());
}

void Bookkeeper::close_ledger() noexcept {
  if (!pool_.options.record.empty()) publish();
  const std::lock_guard lock(ledger_mutex_);
  // At exit the record stays open, since static destructors may still free.
  if (publisher_ && os::exiting()) return publisher_->remove_ledger();
  publisher_.reset();
}

void Bookkeeper::publish(Blocks blocks) noexcept {
  constexpr std::size_t kFewSlots = 100'000;  // their count takes a small part of a pin's time
  try {
    const std::lock_guard lock(ledger_mutex_);
    if (!publisher_) return;
    if (blocks == Blocks::counted_if_few && last_long_count_) {
      return publisher_->publish(with_present_slabs(*last_long_count_));
    }
    last_long_count_.reset();
    Count fresh = count();
    if (fresh.slots > kFewSlots) last_long_count_ = fresh.books;
    publisher_->publish(std::move(fresh.books));
  } catch (const std::bad_alloc&) {
    // The ledger keeps its last books, and the next second brings another try.
  }
}

void Bookkeeper::count_error(Status status) noexcept {
  ++errors_[static_cast<std::size_t>(status)];
}

Stats Bookkeeper::stats() {
  const std::lock_guard lock(pool_.inventory.mutex);
  return stats_locked();
}

Stats Bookkeeper::stats_locked() {
  Stats stats = pool_.inventory.counters;
  for (const Generation* generation = pool_.generations.newest(); generation != nullptr;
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
  for (const Holding& holding : pool_.inventory.holdings) {
    if (holding.is_unreleased()) stats.unreleased_bytes += holding.bytes();
    if (!holding.is_reserved()) continue;
    stats.reserved_bytes += holding.bytes();
    ++stats.slabs;
    if (holding.standing == Standing::in_heap) continue;
    stats.live_bytes += holding.slab.borrowed.bytes;
    stats.padding_bytes += holding.bytes() - holding.slab.borrowed.bytes;
    if (holding.standing == Standing::borrowed) ++stats.live_blocks;
  }
  for (const Status status : ledger::kFailures) stats.failures += errors_.at(status);
  for (const Status status : ledger::kMisuses) stats.misuses += errors_.at(status);
  stats.declines = declines_;
  stats.budget_bytes = pool_.budget.limit();
  stats.stream_failures = pool_.streams.progress().failures;
  return stats;
}

void Bookkeeper::reset_peaks() {
  const std::lock_guard lock(pool_.inventory.mutex);
  pool_.inventory.counters.peak_reserved_bytes = pool_.inventory.reserved_bytes();
  for (const Generation* generation = pool_.generations.newest(); generation != nullptr;
       generation = generation->older) {
    generation->heap->reset_peak();
  }
}

void Bookkeeper::list_slabs(ledger::Books& books) const {
  books.slabs.clear();
  books.pool.reserved_by_backing = {};
  for (const Holding& holding : pool_.inventory.holdings) {
    if (holding.is_reserved() || holding.is_unreleased()) books.slabs.push_back(row_of(holding));
    if (!holding.is_reserved()) continue;
    books.pool.reserved_by_backing.at(static_cast<std::size_t>(holding.slab.backing)) +=
        holding.bytes();
  }
}

std::size_t Bookkeeper::count_blocks(ledger::Books& books, profile::SiteCount& sites) {
  const auto count_live = [&](heap::Stamp stamp, std::size_t bytes) {
    // Its tag is newer than our list. The next count has it.
    if (stamp.tag >= books.tags.size()) return;
    ledger::TagRow& tag = books.tags[stamp.tag];
    tag.live_bytes += bytes;
    ++tag.live_blocks;
    const bool aged = tag.long_lived == 0 && pool_.clock.is_aged(stamp);
    if (aged) tag.aged_bytes += bytes;
    sites.add(stamp, bytes, aged);
  };
  Stats& stats = books.stats;
  stats.padding_bytes = stats.pending_bytes = 0;
  for (const Holding& holding : pool_.inventory.holdings) {
    if (!holding.is_reserved() || holding.standing == Standing::in_heap) continue;
    if (holding.standing == Standing::borrowed)
      count_live(holding.stamp, holding.slab.borrowed.bytes);
    stats.padding_bytes += holding.bytes() - holding.slab.borrowed.bytes;
  }
  const Generation* generation = pool_.generations.newest();
  if (generation == nullptr || generation->heap_is_lost()) return 0;
  return generation->heap->for_each_block([&](heap::BlockInfo record, std::size_t block_bytes) {
    if (record.state() == heap::State::pending) {
      stats.pending_bytes += block_bytes;
      return;
    }
    count_live(record.stamp(), block_bytes - record.padding());
    stats.padding_bytes += record.padding();
  });
}

Bookkeeper::Count Bookkeeper::count() {
  pool_.clock.tick();
  const Options& options = pool_.options;
  ledger::Books books;
  books.pool.name = ledger::Name(options.name);
  books.pool.group = ledger::Name(options.group);
  books.pool.ended = ended_ ? 1 : 0;
  books.pool.group_budget_bytes = options.group_budget.value_or(0);
  books.pool.leak_age_ms = milliseconds(options.leak_age);
  books.pool.published_unix_ms = os::unix_milliseconds();
  books.pool.overflowed_tags = pool_.tags.overflowed();
  books.pool.sample_every = options.sample_every;
  books.pool.overflowed_stacks = pool_.stacks.overflowed();
  books.pool.stream_stall_ms = milliseconds(pool_.streams.progress().longest_stall);
  std::copy(errors_.begin(), errors_.end(), books.pool.errors_by_status.begin());
  const Generation* generation = pool_.generations.newest();
  books.pool.backing =
      static_cast<std::uint64_t>(generation != nullptr ? generation->backing : options.backing);
  books.pool.device = (generation != nullptr ? generation->device : options.device)
                          .value_or(ledger::PoolRow::kNoDevice);
  for (const TagStats& tag : pool_.tags.list()) {
    books.tags.push_back({.name = ledger::Name(tag.name), .long_lived = tag.long_lived ? 1U : 0U});
  }
  const std::lock_guard lock(pool_.inventory.mutex);
  profile::SiteCount sites(pool_.stacks);
  books.stats = stats_locked();
  list_slabs(books);
  const std::size_t slots = count_blocks(books, sites);
  reconcile(books);
  books.sites = sites.sites(books.tags);
  return {std::move(books), slots};
}

ledger::Books Bookkeeper::with_present_slabs(ledger::Books books) {
  const std::lock_guard lock(pool_.inventory.mutex);
  books.stats = stats_locked();
  list_slabs(books);
  reconcile(books);
  return books;
}

Audit Bookkeeper::audit() {
  constexpr int kMostTries = 4;  // another thread may add a slab during the reading
  const os::Procfs procfs(pool_.system.procfs);
  Audit result;
  for (int tries = 0; tries < kMostTries && !result.resident_bytes; ++tries) {
    const ledger::Books before = books();
    const auto smaps = procfs.resident_mappings(os::kSelf);
    const ledger::Books after = books();
    result = {after.stats.reserved_bytes, std::nullopt, after.stats.unreleased_bytes};
    if (!smaps) break;
    result.resident_bytes = ledger::resident_bytes(after, ledger::measure(before, *smaps, after));
  }
  return result;
}

std::string describe_top_tags(const ledger::Books& books, std::size_t most) {
  std::vector<ledger::TagRow> tags = books.tags;
  std::erase_if(tags, [](const auto& tag) { return tag.live_blocks == 0; });
  std::stable_sort(tags.begin(), tags.end(),
                   [](const auto& a, const auto& b) { return a.live_bytes > b.live_bytes; });
  std::string text;
  for (const ledger::TagRow& tag : std::span(tags).first(std::min(most, tags.size()))) {
    text += concat(text.empty() ? "" : ", ", in_quotes(tag.name.view()), " ",
                   format_bytes(tag.live_bytes), " in ", counted(tag.live_blocks, "block"));
  }
  if (tags.size() > most) text += concat(", and ", tags.size() - most, " more");
  return text.empty() ? "none" : text;
}

}  // namespace pinledger::detail
