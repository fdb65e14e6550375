#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "ledger/recorder.hpp"
#include "ledger/writer.hpp"
#include "pinledger/options.hpp"

namespace pinledger::ledger {

/// Writes a pool's books to its ledger and its record, with when each site last grew.
/// Not thread-safe.
class Publisher {
 public:
  /// If the ledger can't be made, it warns, and tries again each second. A record was asked for, so
  /// that throws Error(SYSTEM_ERROR).
  Publisher(const Options& options, const os::System& system, const Books& first);

  /// Throws std::bad_alloc.
  void publish(Books books);
  /// The record goes on.
  void remove_ledger() noexcept {
    writer_.reset();
    next_try_ = os::Clock::time_point::max();
  }

 private:
  struct High {
    std::uint64_t bytes = 0;
    std::uint64_t unix_ms = 0;
  };

  void make_ledger(const Books& books);
  void note_highs(Books& books);

  const os::System& system_;
  std::unique_ptr<Recorder> recorder_;
  std::unique_ptr<Writer> writer_;
  const std::string folder_ = os::absolute(directory());
  os::Clock::time_point next_try_ = os::Clock::time_point::min();  // to make the ledger
  std::map<std::pair<std::shared_ptr<const profile::Stack>, std::uint32_t>, High> site_highs_;
  bool warned_of_record_ = false;
};

}  // namespace pinledger::ledger
