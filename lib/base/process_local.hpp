// State that belongs to one process, and that a forked child must not use.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace pinledger {

/// How many forks lie between the first process and this one. Written only in a new child.
extern std::atomic<std::uint32_t> fork_depth;

/// Remembers the process in which it was made.
class ProcessMark {
 public:
  [[nodiscard]] bool inherited() const noexcept {
    return depth_ != fork_depth.load(std::memory_order_relaxed);
  }

 private:
  std::uint32_t depth_ = fork_depth.load(std::memory_order_relaxed);
};

/// The process's one T. A forked child gets a new one, since another thread may have been changing
/// the parent's. It is never destroyed, so static destructors can use it. Racing first calls may
/// each construct a T, of which one is kept.
template <class T>
T& process_local() {
  struct Holder {
    ProcessMark mark;
    T value;
    Holder* parents = nullptr;  // keeps them reachable, for leak checkers
  };
  static constinit std::atomic<Holder*> current{nullptr};
  Holder* seen = current.load(std::memory_order_acquire);
  if (seen != nullptr && !seen->mark.inherited()) return seen->value;
  auto fresh = std::make_unique<Holder>();
  fresh->parents = seen;
  return current.compare_exchange_strong(seen, fresh.get()) ? fresh.release()->value : seen->value;
}

}  // namespace pinledger
