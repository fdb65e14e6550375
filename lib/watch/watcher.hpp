#pragma once

#include <functional>
#include <mutex>

#include "ledger/recorder.hpp"
#include "ledger/writer.hpp"
#include "os/worker.hpp"
#include "watch/pin_book.hpp"

namespace pinledger::watch {

/// Keeps the process's PinBook in a record, which `pinledger run` reads afterwards, and in a
/// ledger, which the exporter reads meanwhile. The record is written whenever a figure changes, so
/// it is exact however the process ends. Thread-safe.
class Watcher {
 public:
  /// `obstacle` says why nothing can be watched, or is empty. Throws Error(SYSTEM_ERROR).
  Watcher(const std::string& record_folder, std::string obstacle);

  /// Does nothing in a forked child.
  void change(const std::function<void(PinBook&)>& work);
  /// The calling thread's stack, above the driver. Null if the caller is a pool, which keeps books
  /// of its own.
  Stack caller();
  void end();

 private:
  ledger::Books books() const;
  void refresh();

  ProcessMark mark_;
  std::string obstacle_;
  std::mutex mutex_;
  PinBook book_;
  std::map<std::vector<Address>, Stack> stacks_;
  ledger::Recorder recorder_;
  std::unique_ptr<ledger::Writer> ledger_;
  os::Worker worker_;
};

}  // namespace pinledger::watch
