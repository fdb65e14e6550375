#pragma once

#include <atomic>
#include <memory>

namespace pinledger {

/// The program's one T, which forked children keep. It is never destroyed. Racing first calls may
/// each construct one: a guarded static would hold a lock while T waits for the dynamic loader's.
template <class T>
const T& made_once() {
  static constinit std::atomic<const T*> made{nullptr};
  const T* known = made.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  auto fresh = std::make_unique<const T>();
  return made.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

}  // namespace pinledger
