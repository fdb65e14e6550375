#include "watch/pin_judge.hpp"

#include "os/kernel_file.hpp"
#include "watch/python.hpp"

namespace pinledger::watch {
namespace {

profile::StackTable::Origin origin_of(const Stack& stack) {
  // Python reaches one line through different code, once it has specialised that.
  const std::string lines = text_of_lines(*stack);
  const std::uint64_t id =
      lines.empty() ? address_of(stack.get()) : std::hash<std::string>()(lines);
  return {.stack = stack, .stack_id = id, .interval = 1};
}

}  // namespace

std::uint32_t PinJudge::epoch() {
  clock_.tick();
  return clock_.epoch();
}

std::optional<profile::RoomLeft> PinJudge::read_room() try {
  const std::optional<std::uint64_t> room = limits_.tightest().room;
  if (!room) return std::nullopt;
  return profile::RoomLeft{*room, profile::Verdict::Limit::memory};
} catch (const os::OutOfDescriptors&) {
  return std::nullopt;
}

const std::vector<profile::Leak>& PinJudge::look_at(std::span<const PinBook::Pin> pins) {
  constexpr std::size_t kMostOrigins = std::size_t{1} << heap::Stamp::kOriginBits;
  std::vector<profile::StackTable::Origin> origins(1);
  std::unordered_map<Stack, std::uint32_t> numbers;  // 0 for the stacks that found no room
  for (const PinBook::Pin& pin : pins) {
    const auto [entry, is_new] = numbers.try_emplace(pin.stack);
    if (!is_new || origins.size() == kMostOrigins) continue;
    entry->second = static_cast<std::uint32_t>(origins.size());
    origins.push_back(origin_of(pin.stack));
  }
  clock_.tick();
  profile::BlockTally tally(origins, clock_);
  for (const PinBook::Pin& pin : pins) {
    tally.add({static_cast<std::uint32_t>(pin.tag), pin.epoch, numbers.at(pin.stack)},
              pin.range.bytes);
  }
  judge_.observe(tally.cohorts(), clock_.now(), os::unix_milliseconds(),
                 [this] { return read_room(); });
  return judge_.leaks();
}

}  // namespace pinledger::watch
