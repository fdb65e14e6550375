#pragma once

#include <functional>
#include <mutex>

#include "ledger/recorder.hpp"
#include "ledger/writer.hpp"
#include "os/worker.hpp"
#include "watch/piles.hpp"
#include "watch/pin_judge.hpp"

namespace pinledger::watch {

/// Keeps the process's PinBook in a record, which `pinledger run` reads afterwards, and in a
/// ledger, which the exporter reads meanwhile. The record is written whenever a pin changes a
/// figure, so it is exact however the process ends. In a forked child it does nothing. Thread-safe.
class Watcher {
 public:
  /// With no `record_folder` it keeps only the ledger. `obstacle` says why nothing can be watched,
  /// or is empty. Throws Error(SYSTEM_ERROR).
  Watcher(const std::string& record_folder, std::string obstacle);

  [[nodiscard]] bool has_record() const { return recorder_.has_value(); }

  /// The calling thread's stack, above the driver. Null if the caller is a pool, which keeps books
  /// of its own.
  Stack caller();

  void change(const std::function<void(PinBook&)>& work);

  /// Returns caller(). If that is null, nothing was noted.
  Stack note_pin(ledger::WatchTag tag, Range range, const void* context);
  void note_handle(std::uint64_t handle, std::size_t bytes);
  void note_event(ledger::WatchTag tag, std::size_t bytes, const Stack& stack);

  /// Takes the pin out before the driver frees it, since another thread may then get its address.
  std::optional<PinBook::Pin> begin_free(Address begin);
  void end_free(const PinBook::Pin& pin, bool succeeded, const void* context);

  // A pool's blocks are on its own books. They are noted here only to see whether they pile up.

  void note_block(Range block, const Stack& stack);
  void note_adapters_block(Range block);
  void forget_block(Address begin);

  /// The program's own work is over, and what follows only takes it apart.
  void end_work();
  void end();

 private:
  ledger::Books books() const;
  void refresh();
  /// A stream-ordered pool's calls take a microsecond, so they leave the record to the next second.
  void change_for(ledger::WatchTag tag, const std::function<void(PinBook&)>& work);
  void add_to_pile(Range block, const Stack& stack);

  ProcessMark mark_;
  std::string obstacle_;
  PinJudge judge_;
  std::mutex mutex_;
  PinBook book_;
  std::vector<profile::Leak> leaks_;
  Piles piles_;
  std::optional<WorkTime> end_of_work_;
  std::map<std::pair<std::vector<Address>, std::string>, Stack> stacks_;  // by code and by lines
  std::optional<ledger::Recorder> recorder_;
  std::unique_ptr<ledger::Writer> ledger_;
  std::optional<os::Worker> worker_;
};

}  // namespace pinledger::watch
