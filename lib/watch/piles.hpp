#pragma once

#include <chrono>
#include <functional>
#include <unordered_map>

#include "watch/pin_book.hpp"

namespace pinledger::watch {

/// The CPU time of the process. Unlike the clock on the wall, it stands still while the program
/// waits or is kept waiting.
using WorkTime = std::chrono::nanoseconds;
WorkTime work_time();

/// Tells a framework's cache, which fills and then stays, from tensors that pile up. Both are left
/// at exit, but only the second still grows late in the program's work. Not thread-safe.
class Piles {
 public:
  /// `now` is called only if the stack has never held so many blocks.
  void add(Range block, const Stack& stack, const std::function<WorkTime()>& now);
  void remove(Address begin);

  /// The stacks that were still growing at `end`, each with the most that it held.
  [[nodiscard]] std::vector<profile::Site> find(WorkTime end) const;

 private:
  struct High {
    WorkTime time;
    std::uint64_t bytes = 0;
  };
  struct Pile {
    Stack stack;
    std::uint64_t blocks = 0;
    std::uint64_t bytes = 0;
    std::vector<High> highs;  ///< when it first held one block, two blocks, and so on
  };
  struct Block {
    Pile* pile = nullptr;
    std::size_t bytes = 0;
  };

  std::map<std::pair<std::string, Stack>, Pile> piles_;  // by Python's lines, or else by the stack
  std::unordered_map<Address, Block> blocks_;
};

}  // namespace pinledger::watch
