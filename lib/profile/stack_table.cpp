#include "profile/stack_table.hpp"

#include <array>

#include "os/memory.hpp"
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
  explicit Caller(bool is_exact) {
    lines_ = read_stack_source(line_room_);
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
    append_frames(*stack, code_);
    return stack;
  }

 private:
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

StackTable::StackTable()
    : cells_(static_cast<std::atomic<std::uint64_t>*>(os::map_sparse(kCells * sizeof *cells_))) {}

StackTable::~StackTable() { os::unmap({address_of(cells_), kCells * sizeof *cells_}); }

std::atomic<std::uint64_t>& StackTable::cell_for(std::uint64_t hash) const noexcept {
  for (std::size_t at = hash / kMostOrigins;; ++at) {
    const std::uint64_t cell = cells_[at % kCells].load(std::memory_order_acquire);
    if (cell == 0 || cell / kMostOrigins == hash / kMostOrigins) return cells_[at % kCells];
  }
}

std::uint32_t StackTable::intern_caller(std::uint64_t interval) noexcept try {
  const Caller caller(interval == 1);
  const std::uint64_t stack_hash = caller.hash();
  const std::uint64_t hash = round_down(mixed(stack_hash, interval), kMostOrigins);
  // Another thread may fill the empty cell between its finding and its reading.
  const auto find = [&] {
    const std::uint64_t number = cell_for(hash).load(std::memory_order_acquire) ^ hash;
    return static_cast<std::uint32_t>(number < kMostOrigins ? number : 0);
  };
  if (const std::uint32_t known = find()) [[likely]]
    return known;
  if (overflowed_ == 0) {
    // Outside our lock, since it takes the loader's, under which a constructor may allocate.
    const auto described = caller.describe();
    const std::lock_guard lock(mutex_);
    if (const std::uint32_t known = find()) return known;
    if (origins_.size() < kMostOrigins) {
      origins_.push_back({stacks_.try_emplace(stack_hash, described).first->second, interval});
      cell_for(hash).store(hash | (origins_.size() - 1), std::memory_order_release);
      return find();
    }
  }
  ++overflowed_;
  return 0;
} catch (const std::bad_alloc&) {
  return 0;
}

std::vector<StackTable::Origin> StackTable::list() const {
  const std::lock_guard lock(mutex_);
  return origins_;
}

}  // namespace pinledger::profile
