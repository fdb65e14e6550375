#include "pool/leak_watch.hpp"

#include "os/kernel_file.hpp"

namespace pinledger::detail {

std::optional<profile::RoomLeft> LeakWatch::read_room(const ledger::Books& books) {
  using Limit = profile::Verdict::Limit;
  const Stats& stats = books.stats;
  const std::uint64_t spare = minus_or_zero(stats.free_bytes, books.pool.inherited_bytes);
  const std::uint64_t used = minus_or_zero(stats.reserved_bytes, spare) + stats.unreleased_bytes;
  std::optional<profile::RoomLeft> least;
  const auto consider = [&](std::uint64_t bytes, Limit limit) {
    if (!least || bytes < least->bytes) least = {bytes, limit};
  };
  if (stats.budget_bytes != kUnlimited) {
    consider(minus_or_zero(stats.budget_bytes, used), Limit::budget);
  }
  if (options_.group_budget.value_or(kUnlimited) != kUnlimited) {
    consider(minus_or_zero(options_.group_budget.value_or(0), used), Limit::group_budget);
  }
  try {
    const os::MemoryLimit limit =
        limits_.tightest(books.pool.reserved_by_backing.at(static_cast<std::size_t>(Backing::vmm)));
    if (limit.room) {
      consider(minus_or_zero(*limit.room, slabs::headroom_under(limit, options_)) + spare,
               Limit::memory);
    }
  } catch (const os::OutOfDescriptors&) {
    // The budgets still give a bound.
  }
  return least;
}

void LeakWatch::look_at(const Census::Count& count) {
  const profile::Millis now = clock_.now();
  // A little early, so that a look on the pool's schedule is never passed over.
  next_look_ = now + profile::kLookInterval * 4 / 5;
  judge_.observe(count.cohorts, now, count.books.pool.published_unix_ms,
                 [&] { return read_room(count.books); });
}

void LeakWatch::enter_verdicts(ledger::Books& books) const {
  books.pool.judges_sites = 1;
  books.leaks = judge_.leaks();
  // For the command of an older release, which knows only these.
  for (const auto& [verdict, site] : books.leaks) {
    if (verdict.stage == profile::Verdict::Stage::over || site.tag >= books.tags.size()) continue;
    ledger::TagRow& tag = books.tags[site.tag];
    const bool is_leaking = verdict.stage == profile::Verdict::Stage::leaking;
    ledger::GrowthTrend& trend = is_leaking ? tag.aged_trend : tag.live_trend;
    trend = {verdict.generations, trend.bytes + verdict.bytes_in_main_tag,
             minus_or_zero(verdict.last_held_unix_ms, verdict.began_unix_ms)};
  }
}

}  // namespace pinledger::detail
