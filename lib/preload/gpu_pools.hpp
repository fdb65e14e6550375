#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>

#include <pinledger/pinledger.h>

#include "base/range.hpp"

namespace pinledger::preload {

/// The pools behind cudaHostAlloc. A reset takes all of a pool's memory, so each GPU needs its own.
/// The first is the drop-in pool. They live in the process's libpinledger.so.0, which may be as old
/// as the first release. Thread-safe.
class GpuPools {
 public:
  /// Returns a pinledger_status, whose cause has been logged. Absent if no pool can be owned by
  /// that GPU.
  std::optional<int> allocate(int device, std::size_t bytes, void** out);

  struct Place {
    pinledger_pool* pool = nullptr;
    Range block;  ///< empty outside the live blocks
  };
  /// Absent outside the pools' slabs.
  [[nodiscard]] std::optional<Place> find(Address address) const;

  /// As safe as cudaFreeHost. False, with the cause logged, if no live block starts there.
  static bool free(pinledger_pool* pool, Address block);
  /// Releases the empty slabs of that GPU's pool.
  void trim(int device);

 private:
  static constexpr std::size_t kMostGpus = 64;

  struct Gpu {
    std::atomic<pinledger_pool*> pool{nullptr};  ///< once it is known to be owned by this GPU
    pinledger_pool* made = nullptr;
    bool has_none = false;
  };

  std::optional<int> allocate_first(int device, std::size_t bytes, void** out);
  /// Allocates, and so learns which GPU owns the pool. Absent, with the block freed, if it is not
  /// `device`.
  std::optional<int> try_pool(pinledger_pool* pool, int device, std::size_t bytes, void** out);
  void list(pinledger_pool* pool);

  std::array<Gpu, kMostGpus> gpus_;
  std::array<std::atomic<pinledger_pool*>, kMostGpus + 1> listed_{};  // up to the first null
  std::mutex making_;
  bool knows_owner_of_drop_in_ = false;
};

}  // namespace pinledger::preload
