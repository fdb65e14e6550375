// Makes one heap allocation or one mmap of the calling thread fail.
#pragma once

#include <functional>
#include <vector>

namespace pinledger::test {

class Countdown {
 public:
  void fail_after(unsigned successes) { left_ = successes + 1; }
  /// True if the failure had not come yet.
  bool cancel() {
    const bool was_waiting = left_ > 0;
    left_ = 0;
    return was_waiting;
  }
  [[nodiscard]] bool is_armed() const { return left_ > 0; }
  bool is_due() { return left_ > 0 && --left_ == 0; }

 private:
  unsigned left_ = 0;
};

extern thread_local Countdown heap_fault;
extern thread_local Countdown mmap_fault;

/// For each heap allocation of this thread in `work`, whether two with its stack came before it.
/// Those are the later turns of loops, such as one over the lines of a file in /proc.
std::vector<bool> find_repeated_allocations(const std::function<void()>& work);

}  // namespace pinledger::test
