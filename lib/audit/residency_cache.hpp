#pragma once

#include <atomic>
#include <mutex>

#include "audit/survey.hpp"
#include "ledger/residency.hpp"
#include "os/system.hpp"

namespace pinledger::audit {

/// The last reading of the kernel for each slab of each ledger. It is kept by slab, so the sum
/// follows the ledger at once when slabs are released. Thread-safe.
class ResidencyCache {
 public:
  explicit ResidencyCache(os::System system) : system_(std::move(system)) {}

  /// Walks the page tables of the process.
  void refresh(const Process& process);

  /// Drops the ledgers that are not in `survey`.
  void keep_only(const Survey& survey);

  struct Reading {
    std::uint64_t bytes = 0;
    os::Clock::duration age{};
  };
  /// Absent if a slab of these books has not been measured.
  [[nodiscard]] std::optional<Reading> find(const FoundLedger& found) const;

  /// When the process was last refreshed. Absent if it has a slab that no refresh has tried.
  [[nodiscard]] std::optional<os::Clock::time_point> last_tried(const Process& process) const;

  [[nodiscard]] std::chrono::nanoseconds time_reading() const {
    return std::chrono::nanoseconds(nanoseconds_reading_);
  }

 private:
  struct Entry {
    ledger::Residency residency;
    bool readable = false;
    std::uint64_t newest_slab = 0;
    os::Clock::time_point time;
  };

  os::System system_;
  std::atomic<std::uint64_t> nanoseconds_reading_{0};
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;  // by path, which is never reused; an inode can be
};

}  // namespace pinledger::audit
