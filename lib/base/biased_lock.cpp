#include "base/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/process_local.hpp"
#include "base/short_lock.hpp"

namespace pinledger {
namespace {

bool membarrier(int command) { return ::syscall(SYS_membarrier, command, 0, 0) == 0; }

struct Barrier {
  bool available = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
};

// Registering takes microseconds while the process has one thread, and milliseconds later.
[[gnu::constructor]] void register_early() {
  membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

}  // namespace

BiasedLock::BiasedLock() : needs_fence_(!process_local<Barrier>().available) {}

bool BiasedLock::seize(std::span<BiasedLock* const> locks) noexcept {
  if (locks.empty()) return true;
  for (BiasedLock* lock : locks) lock->seized_.store(true, std::memory_order_seq_cst);
  if (!locks.front()->needs_fence_ && !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    for (BiasedLock* lock : locks) lock->give_back();
    return false;
  }
  for (const BiasedLock* lock : locks) {
    for (Backoff backoff; lock->busy_.load(std::memory_order_seq_cst);) backoff.wait();
  }
  return true;
}

void BiasedLock::wait_while_seized() const noexcept {
  for (Backoff backoff; seized_.load(std::memory_order_relaxed);) backoff.wait();
}

}  // namespace pinledger
