#include "watch/piles.hpp"

#include <ctime>

#include <pinledger/units.hpp>

#include "watch/python.hpp"

namespace pinledger::watch {

WorkTime work_time() {
  timespec time{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

void Piles::add(Range block, const Stack& stack, const std::function<WorkTime()>& now) {
  remove(block.begin);
  // Python reaches one line through different code, once it has specialised that.
  const std::string lines = text_of_lines(*stack);
  Pile& pile = piles_[{lines, lines.empty() ? stack : nullptr}];
  if (!pile.stack) pile.stack = stack;
  blocks_[block.begin] = {&pile, block.bytes};
  pile.bytes += block.bytes;
  if (++pile.blocks > pile.highs.size()) pile.highs.push_back({now(), pile.bytes});
}

void Piles::remove(Address begin) {
  const auto entry = blocks_.extract(begin);
  if (!entry) return;
  const auto& [pile, bytes] = entry.mapped();
  --pile->blocks;
  pile->bytes -= bytes;
}

std::vector<profile::Site> Piles::find(WorkTime end) const {
  // A loader's queue has a few dozen small blocks, and fills just before a short program ends.
  constexpr std::size_t kFewBlocks = 8;
  constexpr std::size_t kManyBlocks = 32;
  constexpr std::uint64_t kManyBytes = 32_MiB;
  std::vector<profile::Site> sites;
  for (const auto& [key, pile] : piles_) {
    const std::vector<High>& highs = pile.highs;
    if (highs.size() <= kFewBlocks) continue;
    const WorkTime middle = highs.front().time + (end - highs.front().time) / 2;
    const auto late =
        std::upper_bound(highs.begin() + 1, highs.end(), middle,
                         [](WorkTime time, const High& high) { return time < high.time; });
    // A steady leak gains half of its blocks in the second half.
    const auto late_blocks = static_cast<std::size_t>(highs.end() - late);
    const std::uint64_t late_bytes = minus_or_zero(highs.back().bytes, (late - 1)->bytes);
    if (late_blocks < kFewBlocks || 4 * late_blocks < highs.size()) continue;
    if (late_blocks < kManyBlocks && late_bytes < kManyBytes) continue;
    sites.push_back({.tag = static_cast<std::uint32_t>(ledger::WatchTag::piled_up),
                     .live_bytes = highs.back().bytes,
                     .live_blocks = highs.size(),
                     .stack = pile.stack});
  }
  return sites;
}

}  // namespace pinledger::watch
