#pragma once

#include <atomic>
#include <cstdint>

#include "heap/heap.hpp"
#include "stream/stream_view.hpp"

namespace pinledger::stream {

struct Uses;

/// One reason why a block can't be reused yet. Release each claim once, on any thread.
struct Claim {
  heap::Heap* heap = nullptr;  ///< null for a claim on nothing
  heap::Block block;
  Uses* uses = nullptr;  ///< null if this is the block's only claim

  void release() const noexcept;
};

/// A stream that a block must wait for. It is allocated by use(), so that a free needs no memory.
struct Wait {
  StreamRef stream;
  Claim claim;
  Wait* next = nullptr;
};

/// Attached to a block by its first use().
struct Uses {
  ShortLock lock;
  Wait* waits = nullptr;
  std::uint64_t holding_capture = 0;     ///< the last capture that was given a claim
  std::atomic<std::uint32_t> claims{1};  ///< the first is the caller's, until the free
};

inline void Claim::release() const noexcept {
  if (heap == nullptr) return;
  if (uses != nullptr && uses->claims.fetch_sub(1, std::memory_order_acq_rel) > 1) return;
  delete uses;
  heap->finish_pending(block);
}

}  // namespace pinledger::stream
