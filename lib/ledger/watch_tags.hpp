// The books of `pinledger run`.
#pragma once

#include "ledger/books.hpp"

namespace pinledger::ledger {

/// They have these tags, in this order.
enum class WatchTag : std::uint8_t {
  // Memory that is pinned now.
  allocated,
  registered,
  virtual_memory,
  unmapped_while_registered,
  // What has happened.
  freed_under_other_context,
  lost_with_context,
  unregistered_after_unmap,
  // The first release's books end here.
  stream_ordered,  ///< pinned now, from one of CUDA's own pools
  not_served,      ///< allocations that went on to the driver, though pools were to serve them
  piled_up,        ///< a framework's sites that kept growing, each with the most that it held
};

constexpr bool is_pinned_now(WatchTag tag) {
  return tag <= WatchTag::unmapped_while_registered || tag == WatchTag::stream_ordered;
}

inline constexpr std::array kWatchTagNames{"allocated",
                                           "registered",
                                           "virtual_memory",
                                           "unmapped_while_registered",
                                           "freed_under_other_context",
                                           "lost_with_context",
                                           "unregistered_after_unmap",
                                           "stream_ordered",
                                           "not_served",
                                           "piled_up"};

/// Names the folder for the records of a watched program.
inline constexpr const char* kWatchFolderVariable = "PINLEDGER_WATCH_DIR";

/// Tells the preload to "serve", which is the default, or only to "watch".
inline constexpr const char* kModeVariable = "PINLEDGER_PRELOAD";

/// If not, the pool's name says why.
inline bool is_watching(const Books& books) { return books.pool.name.view().empty(); }

inline std::uint64_t bytes_in(const Books& books, WatchTag tag) {
  const auto index = static_cast<std::size_t>(tag);
  return index < books.tags.size() ? books.tags[index].live_bytes : 0;
}

}  // namespace pinledger::ledger
