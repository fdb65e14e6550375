#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>

#include "pool/generations.hpp"
#include "pool/publisher.hpp"
#include "profile/age_clock.hpp"
#include "profile/site_count.hpp"
#include "profile/tag_table.hpp"
#include "stream/stream_order.hpp"

namespace pinledger::detail {

/// Adds up a pool's books, and keeps its ledger. It never calls the driver, so a pin that freezes
/// the process does not stop it. Thread-safe.
class Bookkeeper {
 public:
  struct Sources {
    const Options& options;
    const os::System& system;
    const slabs::Budget& budget;
    const profile::TagTable& tags;
    const profile::StackTable& stacks;
    const Generations& generations;
    profile::AgeClock& clock;
    Inventory& inventory;
    stream::StreamOrder& streams;
  };

  explicit Bookkeeper(Sources sources) : pool_(sources) {}

  /// Throws as Publisher's constructor does.
  void open_ledger();
  /// The record gets the last books.
  void close_ledger() noexcept;

  /// Brings the ledger up to date, if memory allows.
  void publish() noexcept { publish(Blocks::counted); }

  /// The same after a change of slabs. In a pool with very many blocks, those keep their figures
  /// from the last count, so that growth does not slow down as the pool fills.
  void publish_slabs() noexcept { publish(Blocks::counted_if_few); }

  /// From the threads' counters, so its cost does not grow with the blocks.
  [[nodiscard]] Stats stats();
  void reset_peaks();

  /// From a count of every block. The states always add up to the reserved bytes, and the tags to
  /// the live bytes, even while other threads work.
  [[nodiscard]] ledger::Books books() { return count().books; }
  [[nodiscard]] Audit audit();

  void count_error(Status status) noexcept;
  void count_decline() noexcept { ++declines_; }
  void mark_ended() noexcept { ended_ = true; }

 private:
  enum class Blocks { counted, counted_if_few };
  struct Count {
    ledger::Books books;
    std::size_t slots = 0;  ///< that were looked at
  };

  void publish(Blocks blocks) noexcept;
  Count count();
  ledger::Books with_present_slabs(ledger::Books books);

  // Under the inventory's lock.
  Stats stats_locked();
  void list_slabs(ledger::Books& books) const;
  std::size_t count_blocks(ledger::Books& books, profile::SiteCount& sites);

  Sources pool_;
  std::array<std::atomic<std::uint64_t>, 32> errors_{};
  std::atomic<std::uint64_t> declines_{0};
  std::atomic<bool> ended_{false};

  std::mutex ledger_mutex_;  // so that older books never overwrite newer ones
  std::unique_ptr<Publisher> publisher_;
  std::optional<ledger::Books> last_long_count_;
};

/// Such as "'loader' 1 GiB in 16 blocks, 'kv' 3 MiB in 1 block", largest first.
std::string describe_top_tags(const ledger::Books& books, std::size_t most);

}  // namespace pinledger::detail
