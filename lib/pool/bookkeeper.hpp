#pragma once

#include <memory>
#include <mutex>

#include "ledger/publisher.hpp"
#include "pool/balance_check.hpp"
#include "pool/leak_watch.hpp"

namespace pinledger::detail {

/// Keeps a pool's ledger up to date. It never calls the driver, so a pin that freezes the process
/// does not stop it. Thread-safe.
class Bookkeeper {
 public:
  Bookkeeper(const Options& options, const os::System& system, Census& census,
             const profile::AgeClock& clock)
      : options_(options), system_(system), census_(census), leaks_(options, system, clock) {}

  /// Throws as ledger::Publisher's constructor does.
  void open_ledger();
  /// The record gets the last books.
  void close_ledger() noexcept;

  // Each of these brings the ledger up to date, if memory allows.

  void publish() noexcept { publish(Occasion::request); }
  /// Once a second. It also checks that the books balance.
  void publish_on_schedule() noexcept { publish(Occasion::schedule); }
  /// After a change of slabs. Its time does not grow with the pool: very many blocks keep their
  /// figures from the last count, and in a burst of changes very many slabs go unlisted.
  void publish_slabs() noexcept { publish(Occasion::slab_change); }

  /// From a count of every block. The tags always add up to the live bytes, even while other
  /// threads work, and so do the states to the reserved bytes, unless the books have drifted.
  [[nodiscard]] ledger::Books books();
  [[nodiscard]] Audit audit();

 private:
  enum class Occasion { request, schedule, slab_change };

  void publish(Occasion occasion) noexcept;
  ledger::Books books_for(Occasion occasion);
  void warn_of_drift(std::int64_t drift) const;

  const Options& options_;
  const os::System& system_;
  Census& census_;

  std::mutex balance_mutex_;
  BalanceCheck balance_;

  std::mutex ledger_mutex_;  // so that older books never overwrite newer ones
  std::unique_ptr<ledger::Publisher> publisher_;
  LeakWatch leaks_;
  std::optional<ledger::Books> last_count_;  // without its slabs; kept only in a large pool
  bool last_count_was_long_ = false;
  std::size_t row_credit_ = 0;  // how many slabs may be listed before the next scheduled count
};

}  // namespace pinledger::detail
