#pragma once

#include <atomic>
#include <map>
#include <mutex>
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
/// Thread-safe.
class StackTable {
 public:
  struct Origin {
    std::shared_ptr<const Stack> stack;  ///< null for a number that is not in use
    std::uint64_t stack_id = 0;          ///< the same whenever this stack is seen
    std::uint64_t interval = 0;
  };

  /// The number of the calling thread's stack, after the `producer` if there is one. 0, which is no
  /// origin, if there is no room.
  std::uint32_t intern_caller(std::uint64_t interval,
                              const pinledger_frame* producer = nullptr) noexcept;

  /// `origin` must be that of a live block.
  [[nodiscard]] std::uint64_t interval_of(std::uint32_t origin) const;

  /// By number.
  [[nodiscard]] std::vector<Origin> list() const;
  [[nodiscard]] std::uint64_t overflowed() const noexcept { return overflowed_; }

  /// Call it each second, with the numbers that live blocks have. Once the table is half full, it
  /// forgets the origins that have long had none, so that a late leak still finds room.
  void sweep(const std::vector<bool>& in_use);

 private:
  static constexpr std::size_t kMostOrigins = std::size_t{1} << heap::Stamp::kOriginBits;

  struct Entry {
    Origin origin;
    std::uint64_t last_used = 0;  ///< in sweeps
  };
  using Key = std::pair<std::uint64_t, std::uint64_t>;  // a stack's id, and an interval

  /// With the mutex held. Absent if the stack must be described first.
  std::optional<std::uint32_t> find_or_add(Key key, std::shared_ptr<const Stack> described);

  std::atomic<std::uint64_t> overflowed_{0};
  mutable std::mutex mutex_;
  std::vector<Entry> entries_{1};
  std::vector<std::uint32_t> free_numbers_;
  std::map<Key, std::uint32_t> numbers_;
  std::uint64_t sweeps_ = 0;
};

}  // namespace pinledger::profile
