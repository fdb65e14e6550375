#include "audit/residency_cache.hpp"

#include <set>

namespace pinledger::audit {
namespace {

std::uint64_t newest_slab(const ledger::Books& books) {
  std::uint64_t newest = 0;
  for (const ledger::SlabRow& slab : books.slabs) newest = std::max(newest, slab.serial);
  return newest;
}

}  // namespace

void ResidencyCache::refresh(const Process& process) {
  if (process.ledgers.empty()) return;
  const os::Clock::time_point start = os::Clock::now();
  const auto smaps = os::Procfs(system_.procfs).resident_mappings(process.pid());
  nanoseconds_reading_ += os::nanoseconds_since(start);
  for (const FoundLedger& found : process.ledgers) {
    const auto after = read_again(found);
    Entry entry{.residency = {},
                .readable = smaps && after && !smaps->empty(),
                .newest_slab = newest_slab(found.books),
                .time = system_.now()};
    if (entry.readable) entry.residency = ledger::measure(found.books, *smaps, *after);
    const std::lock_guard lock(mutex_);
    entries_[found.path] = std::move(entry);
  }
}

void ResidencyCache::keep_only(const Survey& survey) {
  std::set<std::string_view> present;
  for (const Process& process : survey.processes) {
    for (const FoundLedger& found : process.ledgers) present.insert(found.path);
  }
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return !present.contains(entry.first); });
}

std::optional<ResidencyCache::Reading> ResidencyCache::find(const FoundLedger& found) const {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(found.path);
  if (entry == entries_.end() || !entry->second.readable) return std::nullopt;
  const auto bytes = ledger::resident_bytes(found.books, entry->second.residency);
  if (!bytes) return std::nullopt;
  return Reading{*bytes, system_.now() - entry->second.time};
}

std::optional<os::Clock::time_point> ResidencyCache::last_tried(const Process& process) const {
  const std::lock_guard lock(mutex_);
  auto oldest = os::Clock::time_point::max();
  for (const FoundLedger& found : process.ledgers) {
    const auto entry = entries_.find(found.path);
    if (entry == entries_.end() || entry->second.newest_slab < newest_slab(found.books)) {
      return std::nullopt;
    }
    oldest = std::min(oldest, entry->second.time);
  }
  return oldest;
}

}  // namespace pinledger::audit
