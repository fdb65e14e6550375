#include "pool/balance_check.hpp"

#include <tuple>

namespace pinledger::detail {
namespace {

std::int64_t imbalance_of(const Stats& stats) {
  return static_cast<std::int64_t>(stats.reserved_bytes - stats.live_bytes - stats.padding_bytes -
                                   stats.pending_bytes - stats.free_bytes);
}

auto activity_of(const Stats& stats) {
  return std::tie(stats.allocations, stats.frees, stats.pins, stats.unpins, stats.reserved_bytes,
                  stats.live_bytes, stats.padding_bytes, stats.pending_bytes, stats.free_bytes);
}

}  // namespace

bool BalanceCheck::observe(const Stats& counted) {
  const bool at_rest = last_ && activity_of(*last_) == activity_of(counted);
  last_ = counted;
  return at_rest && std::exchange(drift_, imbalance_of(counted)) != drift_;
}

void BalanceCheck::square_up(ledger::Books& books) const {
  Stats& stats = books.stats;
  books.pool.drift_bytes = drift_;
  if (imbalance_of(stats) == drift_) return;
  // A count that runs beside other threads can meet the same memory twice, or miss it.
  const std::int64_t in_states = static_cast<std::int64_t>(stats.reserved_bytes) - drift_;
  auto left = static_cast<std::uint64_t>(std::max<std::int64_t>(in_states, 0));
  const auto limit = [&left](std::uint64_t& bytes) {
    bytes = std::min(bytes, left);
    left -= bytes;
  };
  stats.live_bytes = 0;
  for (ledger::TagRow& tag : books.tags) {
    limit(tag.live_bytes);
    tag.aged_bytes = std::min(tag.aged_bytes, tag.live_bytes);
    stats.live_bytes += tag.live_bytes;
  }
  limit(stats.padding_bytes);
  limit(stats.pending_bytes);
  stats.free_bytes = left;
}

}  // namespace pinledger::detail
