#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "heap/slot.hpp"
#include "pinledger/pinledger.h"
#include "profile/sites.hpp"

namespace pinledger::profile {

struct StackSource {
  std::size_t (*read)(pinledger_frame* frames, std::size_t most, void* user) = nullptr;
  void* user = nullptr;
};

/// For every pool of the process. Throws std::bad_alloc, unless `read` is null.
void set_stack_source(StackSource source);
/// Fills the start of `room` with the calling thread's frames, and returns that part.
std::span<pinledger_frame> read_stack_source(std::span<pinledger_frame> room);

/// Numbers the pairs of a stack and a sampling interval, so that a block's record can name one.
/// Thread-safe, and it takes no lock for a pair that it has seen.
class StackTable {
 public:
  struct Origin {
    std::shared_ptr<const Stack> stack;
    std::uint64_t interval = 0;
  };

  StackTable();
  ~StackTable();
  StackTable(const StackTable&) = delete;
  StackTable& operator=(const StackTable&) = delete;

  /// The number of the calling thread's stack. 0, which is no origin, if there is no room.
  std::uint32_t intern_caller(std::uint64_t interval) noexcept;

  /// By number.
  [[nodiscard]] std::vector<Origin> list() const;
  [[nodiscard]] std::uint64_t overflowed() const noexcept { return overflowed_; }

 private:
  static constexpr std::uint64_t kMostOrigins = std::uint64_t{1} << heap::Stamp::kOriginBits;
  static constexpr std::size_t kCells = 2 * kMostOrigins;

  /// The cell that has `hash`, or the empty one where it would go.
  [[nodiscard]] std::atomic<std::uint64_t>& cell_for(std::uint64_t hash) const noexcept;

  std::atomic<std::uint64_t>* cells_;  // a hash, with the number in its low bits
  std::atomic<std::uint64_t> overflowed_{0};
  mutable std::mutex mutex_;
  std::vector<Origin> origins_{1};
  std::unordered_map<std::uint64_t, std::shared_ptr<const Stack>> stacks_;
};

}  // namespace pinledger::profile
