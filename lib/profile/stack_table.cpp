#include "profile/stack_table.hpp"

#include <array>

#include "os/stack.hpp"

namespace pinledger::profile {
namespace {

/// Never freed, since any thread may be reading it.
struct KeptSource {
  StackSource source;
  const KeptSource* earlier = nullptr;  // keeps them reachable, for leak checkers
};

constinit std::atomic<const KeptSource*> last_kept_source{nullptr};
constinit std::atomic<const StackSource*> stack_source{nullptr};

std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29U;
}

std::string_view text_of(const char* text) { return text != nullptr ? text : ""; }

/// The calling thread's stack, before any memory is spent on it.
class Caller {
 public:
  Caller(const pinledger_frame* producer, bool is_exact) : has_producer_(producer != nullptr) {
    std::size_t count = 0;
    if (has_producer_) line_room_[count++] = *producer;
    count += read_stack_source(std::span(line_room_).subspan(count)).size();
    lines_ = {line_room_.data(), count};
    // Unwinding is most of a sample's cost, and below an interpreter it finds only the interpreter.
    // But `pinledger run`, which keeps every stack, must see which library has called CUDA.
    constexpr std::size_t kFramesUnderLines = 8;
    code_ = os::capture_stack(
        std::span(code_room_)
            .first(lines_.empty() || is_exact ? code_room_.size() : kFramesUnderLines));
  }

  [[nodiscard]] std::uint64_t hash() const {
    const std::hash<std::string_view> hash_text;
    std::uint64_t hash = 0;
    for (const Address address : code_) hash = mixed(hash, address);
    for (const pinledger_frame& line : lines_) {
      hash = mixed(mixed(hash, hash_text(text_of(line.file))), line.line);
    }
    return hash;
  }

  [[nodiscard]] std::shared_ptr<const Stack> describe() const {
    auto stack = std::make_shared<Stack>();
    for (const pinledger_frame& line : lines_) {
      stack->push_back(
          {std::string(text_of(line.file)), std::string(text_of(line.function)), line.line, true});
    }
    if (has_producer_) stack->front().is_producer = true;
    append_frames(*stack, code_);
    return stack;
  }

 private:
  bool has_producer_;
  std::array<Address, kMostFrames> code_room_{};
  std::array<pinledger_frame, kMostFrames / 2> line_room_{};
  std::span<const Address> code_;
  std::span<const pinledger_frame> lines_;
};

}  // namespace

void set_stack_source(StackSource source) {
  if (source.read == nullptr) {
    stack_source = nullptr;
    return;
  }
  auto* kept = new KeptSource{source};
  kept->earlier = last_kept_source.exchange(kept);
  stack_source = &kept->source;
}

std::span<pinledger_frame> read_stack_source(std::span<pinledger_frame> room) {
  const StackSource* source = stack_source.load(std::memory_order_acquire);
  if (source == nullptr) return {};
  return room.first(std::min(source->read(room.data(), room.size(), source->user), room.size()));
}

std::optional<std::uint32_t> StackTable::find_or_add(Key key,
                                                     std::shared_ptr<const Stack> described) {
  const auto like = numbers_.lower_bound({key.first, 0});
  const bool knows_stack = like != numbers_.end() && like->first.first == key.first;
  if (const auto known = numbers_.find(key); known != numbers_.end()) [[likely]] {
    entries_[known->second].last_used = sweeps_;
    return known->second;
  }
  if (free_numbers_.empty() && entries_.size() == kMostOrigins) {
    ++overflowed_;
    return 0;
  }
  if (knows_stack) described = entries_[like->second].origin.stack;
  if (!described) return std::nullopt;
  if (free_numbers_.empty()) {
    entries_.emplace_back();
    free_numbers_.push_back(static_cast<std::uint32_t>(entries_.size() - 1));
  }
  const std::uint32_t number = free_numbers_.back();
  numbers_.emplace(key, number);
  free_numbers_.pop_back();
  entries_[number] = {{std::move(described), key.first, key.second}, sweeps_};
  return number;
}

std::uint32_t StackTable::intern_caller(std::uint64_t interval,
                                        const pinledger_frame* producer) noexcept try {
  const Caller caller(producer, interval == 1);
  const Key key{caller.hash(), interval};
  std::unique_lock lock(mutex_);
  if (const auto number = find_or_add(key, nullptr)) [[likely]]
    return *number;
  // Outside our lock, since it takes the loader's, under which a constructor may allocate.
  lock.unlock();
  auto described = caller.describe();
  lock.lock();
  return find_or_add(key, std::move(described)).value_or(0);
} catch (const std::bad_alloc&) {
  return 0;
}

std::uint64_t StackTable::interval_of(std::uint32_t origin) const {
  const std::lock_guard lock(mutex_);
  return entries_.at(origin).origin.interval;
}

std::vector<StackTable::Origin> StackTable::list() const {
  std::vector<Origin> origins;
  const std::lock_guard lock(mutex_);
  origins.reserve(entries_.size());
  for (const Entry& entry : entries_) origins.push_back(entry.origin);
  return origins;
}

void StackTable::sweep(const std::vector<bool>& in_use) {
  // An allocation gets its number before its block, and may wait for a pin in between.
  constexpr std::uint64_t kIdleSweeps = 60;
  const std::lock_guard lock(mutex_);
  ++sweeps_;
  const bool is_crowded = numbers_.size() > kMostOrigins / 2;
  for (std::uint32_t number = 0; number < in_use.size(); ++number) {
    Entry& entry = entries_[number];
    if (in_use[number]) entry.last_used = sweeps_;
    if (!is_crowded || !entry.origin.stack || sweeps_ - entry.last_used < kIdleSweeps) continue;
    free_numbers_.push_back(number);
    numbers_.erase({entry.origin.stack_id, entry.origin.interval});
    entry = {};
  }
}

}  // namespace pinledger::profile
