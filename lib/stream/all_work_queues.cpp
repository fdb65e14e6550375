#include "stream/all_work_queues.hpp"

#include <boost/container/static_vector.hpp>

#include <pinledger/units.hpp>

namespace pinledger::stream {

void AllWorkQueues::count(Queue& queue, std::size_t bytes) noexcept {
  // The sum is shared by all threads, so a small block seldom touches it.
  queue.uncounted_bytes += bytes;
  if (queue.uncounted_bytes < std::min<std::size_t>(queue.counted_bytes, 256_KiB)) return;
  bytes_ += queue.uncounted_bytes;
  queue.counted_bytes += std::exchange(queue.uncounted_bytes, 0);
}

bool AllWorkQueues::add_live_block(heap::Heap& heap, const heap::Block& block,
                                   driver::ContextRef context) {
  Queue& queue = queues_.mine();
  const std::lock_guard lock(queue.lock);
  queue.entries.push_back({{&heap, block, nullptr}, context});
  if (!heap.make_pending(block)) {
    queue.entries.pop_back();
    return false;
  }
  count(queue, block.bytes());
  return true;
}

void AllWorkQueues::add_claim(const Claim& claim, driver::ContextRef context) {
  Queue& queue = queues_.mine();
  const std::lock_guard lock(queue.lock);
  queue.entries.push_back({claim, context});
  count(queue, claim.block.bytes());
}

AllWorkQueues::Round::Round(AllWorkQueues& queues) : queues_(queues) {
  queues.queues_.for_each([&](Queue& queue) { parts_.push_back({&queue}); });
  for (Part& part : parts_) {
    Queue& queue = *part.queue;
    const std::lock_guard lock(queue.lock);
    part.end = queue.released + queue.entries.size();
    queues.bytes_ -= queue.counted_bytes;
    part.bytes = std::exchange(queue.counted_bytes, 0) + std::exchange(queue.uncounted_bytes, 0);
  }
}

AllWorkQueues::Round::~Round() {
  for (const Part& part : parts_) {
    const std::lock_guard lock(part.queue->lock);
    if (part.queue->released < part.end) queues_.count(*part.queue, part.bytes);
  }
}

std::uint64_t AllWorkQueues::Round::release_after(
    const std::function<bool(driver::ContextRef)>& wait) {
  constexpr std::size_t kClaimsPerLock = 64;  // so that the queue's thread is never held up long
  std::uint64_t released = 0;
  for (const Part& part : parts_) {
    Queue& queue = *part.queue;
    std::unique_lock lock(queue.lock);
    while (queue.released < part.end) {
      const driver::ContextRef context = queue.entries.front().context;
      lock.unlock();
      if (!wait(context)) break;
      boost::container::static_vector<Claim, kClaimsPerLock> claims;
      lock.lock();
      // Another round may have taken some meanwhile.
      for (; queue.released < part.end && claims.size() < kClaimsPerLock &&
             queue.entries.front().context == context;
           ++queue.released) {
        claims.push_back(queue.entries.front().claim);
        queue.entries.pop_front();
      }
      lock.unlock();
      for (const Claim& claim : claims) claim.release();
      released += claims.size();
      lock.lock();
    }
  }
  return released;
}

}  // namespace pinledger::stream
