#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <pinledger/stats.hpp>

namespace pinledger::profile {

inline constexpr std::size_t kMostTags = 1024;
inline constexpr std::size_t kLongestName = 127;

/// A pool's tags. They are never removed. Thread-safe.
class TagTable {
 public:
  TagTable();

  /// It takes no lock for a name that it knows. Once long-lived, a tag stays so.
  /// Throws Error(INVALID_ARGUMENT).
  std::uint32_t intern(std::string_view name, bool long_lived);

  [[nodiscard]] bool contains(std::uint32_t tag) const noexcept {
    return tag < count_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::string name(std::uint32_t tag) const;

  /// By tag, with the figures at zero.
  [[nodiscard]] std::vector<TagStats> list() const;
  [[nodiscard]] std::uint64_t overflowed() const noexcept { return overflowed_; }

 private:
  struct Entry {
    std::string name;
    std::uint32_t tag = 0;
    std::atomic<bool> long_lived{false};
  };

  /// Null if there is none. `place` is then where in the index it would go.
  Entry* find(std::string_view name, std::size_t& place) const noexcept;
  std::uint32_t overflow_tag(std::string_view name);
  /// With the mutex held.
  Entry& find_or_add(std::string_view name);

  std::atomic<std::uint32_t> count_{0};
  std::atomic<std::uint64_t> overflowed_{0};
  mutable std::mutex mutex_;
  std::deque<Entry> tags_;
  std::array<std::atomic<Entry*>, 2 * kMostTags> index_{};  // a hash table that is never full
};

}  // namespace pinledger::profile
