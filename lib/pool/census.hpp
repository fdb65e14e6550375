#pragma once

#include <array>
#include <atomic>

#include "ledger/books.hpp"
#include "profile/block_tally.hpp"
#include "profile/profiler.hpp"
#include "profile/site_count.hpp"
#include "slabs/pool_slabs.hpp"
#include "stream/stream_order.hpp"

namespace pinledger::detail {

/// Adds up a pool's books from its three parts. It never calls the driver. Thread-safe.
class Census {
 public:
  Census(const Options& options, profile::Profiler& profiler, slabs::PoolSlabs& slabs,
         stream::StreamOrder& streams)
      : options_(options), profiler_(profiler), slabs_(slabs), streams_(streams) {}

  /// From running counters, so its time grows with neither blocks nor slabs.
  [[nodiscard]] Stats stats();
  void reset_peaks();

  struct Count {
    ledger::Books books;
    std::size_t slots = 0;  ///< of blocks, that were looked at
    std::vector<profile::StackTable::Origin> origins;
    std::vector<profile::Cohort> cohorts;  ///< they point to `origins`, so don't copy them
  };
  /// For the leak verdict a count has cohorts, and is also one of the StackTable's sweeps.
  enum class Purpose { books, leak_verdict };
  /// Walks over every block. If other threads work meanwhile, the states may not add up.
  [[nodiscard]] Count count(Purpose purpose = Purpose::books);

  enum class SlabList { whole, omitted };
  /// Brings the slabs and the counters of an earlier count up to date, but not its blocks.
  void refresh_slabs(ledger::Books& books, SlabList list);

  [[nodiscard]] std::size_t listed_slabs() const;

  void count_error(Status status) noexcept { ++errors_[static_cast<std::size_t>(status)]; }
  void count_decline() noexcept { ++declines_; }
  void mark_ended() noexcept { ended_ = true; }

 private:
  [[nodiscard]] Stats stats_with(const slabs::SlabTotals& totals);
  void describe_pool(ledger::PoolRow& pool);
  std::vector<slabs::SlabInfo> list_slabs(ledger::Books& books);
  void count_blocks(Count& count, std::span<const slabs::SlabInfo> slabs, Purpose purpose);

  const Options& options_;
  profile::Profiler& profiler_;
  slabs::PoolSlabs& slabs_;
  stream::StreamOrder& streams_;

  std::array<std::atomic<std::uint64_t>, 32> errors_{};
  std::atomic<std::uint64_t> declines_{0};
  std::atomic<bool> ended_{false};
};

}  // namespace pinledger::detail
