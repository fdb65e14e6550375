// Random lists of operations against a plain reference. RC_PARAMS="seed=N max_success=N" runs more.
#include <rapidcheck.h>

#include <list>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

constexpr std::size_t kBudget = 24_MiB;
constexpr std::chrono::minutes kLeakAge{10};

/// What the pool should hold, and the checks that it does.
class Model {
 public:
  explicit Model(Pool& pool) : pool_(pool) { start_streams(); }

  void allocate(unsigned choice) {
    const std::size_t bytes = 1 + choice / 64 % (std::size_t{256} << choice % 16);
    const std::size_t alignment = choice % 7 == 0 ? std::size_t{1} << choice / 7 % 22 : 256;
    Buffer buffer;
    // Waiting allocations may unpin, which would wait for the kernels of pending blocks.
    if (pending_.empty()) {
      const std::string error =
          error_of([&] { buffer = pool_.allocate(bytes, Tag::untagged, alignment); });
      RC_ASSERT(buffer || (error.starts_with("over_budget") && !(live_.empty() && lost_.empty())));
    } else {
      buffer = pool_.try_allocate(bytes, Tag::untagged, alignment);
    }
    if (!buffer) return;
    const Range range{address_of(buffer.data()), bytes};
    RC_ASSERT(range.begin % alignment == 0U);
    for (const auto* blocks : {&live_, &pending_, &lost_}) {
      for (const Block& other : *blocks) RC_ASSERT(other.range.overlap(range) == 0U);
    }
    fill(buffer, ++last_fill_);
    live_.push_back({range, last_fill_, now_, 0});
    std::ignore = buffer.detach();
  }

  /// `streams` has a bit for each stream that works on the block.
  void free(unsigned choice, unsigned streams) {
    if (live_.empty()) return;
    const auto block = std::next(live_.begin(), static_cast<int>(choice % live_.size()));
    RC_ASSERT(block->is_intact());
    block->streams = streams;
    for (const unsigned stream : {0U, 1U}) {
      if ((streams >> stream & 1U) == 0) continue;
      if (!kernels_.at(stream)) kernels_.at(stream).emplace(*streams_.at(stream));
      if (streams == 3) pool_.use(block->range.pointer(), *streams_.at(stream));
    }
    if (streams == 1 || streams == 2) {
      pool_.free(block->range.pointer(), *streams_.at(streams - 1));
    } else {
      pool_.free(block->range.pointer());
    }
    if (streams != 0) pending_.push_back(*block);
    live_.erase(block);
  }

  void free_lost() {
    if (lost_.empty()) return;
    pool_.free(lost_.back().range.pointer());
    lost_.pop_back();
  }

  void advance(unsigned stream) {
    for (const Block& block : pending_) RC_ASSERT(block.is_intact());
    kernels_.at(stream).reset();
    streams_.at(stream)->synchronize();
    std::erase_if(pending_, [&](Block& block) { return (block.streams &= ~(1U << stream)) == 0; });
  }

  void trim() {
    for (const unsigned stream : {0U, 1U}) advance(stream);
    pool_.trim();
    if (live_.empty()) RC_ASSERT(pool_.stats().reserved_bytes == 0U);
  }

  void reset() {
    for (const unsigned stream : {0U, 1U}) advance(stream);
    for (auto& stream : streams_) stream.reset();
    must(cuda().cuDevicePrimaryCtxReset(0));
    if (pool_.options().backing != Backing::vmm) lost_.splice(lost_.end(), live_);
    start_streams();
  }

  /// Returns the time that has passed.
  std::chrono::minutes take_step(unsigned kind, unsigned choice) {
    const unsigned roll = kind % 32;
    if (roll < 15) allocate(choice);
    if (roll >= 15 && roll < 24) free(choice / 4, choice % 4);
    if (roll >= 24 && roll < 27) advance(choice % 2);
    if (roll == 27) trim();
    if (roll == 28) reset();
    if (roll == 29) free_lost();
    // Steps of 4 minutes stay clear of the slack in the pool's ages.
    const std::chrono::minutes time(roll >= 30 ? 4 : 0);
    now_ += time;
    return time;
  }

  void check() const {
    const auto sum = [&](const std::list<Block>& blocks, std::chrono::minutes least_age) {
      std::uint64_t bytes = 0;
      for (const Block& block : blocks)
        bytes += now_ - block.born >= least_age ? block.range.bytes : 0;
      return bytes;
    };
    const Stats stats = pool_.stats();
    RC_ASSERT(stats.live_bytes == sum(live_, {}));
    RC_ASSERT(stats.pending_bytes >= sum(pending_, {}));
    RC_ASSERT((stats.pending_bytes == 0U) == pending_.empty());
    RC_ASSERT(stats.live_bytes + stats.padding_bytes + stats.pending_bytes + stats.free_bytes ==
              stats.reserved_bytes);
    RC_ASSERT(stats.peak_reserved_bytes <= kBudget);
    RC_ASSERT(stats.misuses == 0U);
    RC_ASSERT(pool_.tags().at(0).aged_bytes == sum(live_, kLeakAge));
  }

  void finish() {
    RC_ASSERT(static_cast<bool>(books_balance(pool_)));
    while (!live_.empty()) free(0, 0);
    while (!lost_.empty()) free_lost();
    trim();
    RC_ASSERT(stand_in()->counts().pinned_bytes == 0U);
  }

 private:
  struct Block {
    Range range;
    char fill;
    std::chrono::minutes born;
    unsigned streams;

    [[nodiscard]] bool is_intact() const {
      const auto* bytes = static_cast<const char*>(range.pointer());
      return bytes[0] == fill && std::memcmp(bytes, bytes + 1, range.bytes - 1) == 0;
    }
  };

  void start_streams() {
    select_gpu(0);
    for (auto& stream : streams_) stream.emplace();
  }

  Pool& pool_;
  std::array<std::optional<OwnStream>, 2> streams_;
  std::array<std::optional<Kernel>, 2> kernels_;
  std::list<Block> live_;
  std::list<Block> pending_;
  std::list<Block> lost_;
  std::chrono::minutes now_{0};
  char last_fill_ = 0;
};

using SimulatedModel = SimulatedTest;

TEST_F(SimulatedModel, ThePoolFollowsAPlainReference) {
#if defined(__SANITIZE_THREAD__)
  const char* size = "seed=1 max_success=40 max_size=150";  // only the pool's own threads can race
#else
  const char* size = "seed=1 max_success=150 max_size=150";
#endif
  ::setenv("RC_PARAMS", size, 0);  // NOLINT(concurrency-mt-unsafe)
  const auto property = [&] {
    const auto number = rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<unsigned>());
    const auto steps = *rc::gen::container<std::vector<std::pair<unsigned, unsigned>>>(
        rc::gen::pair(number, number));
    const unsigned variant = *number;
    stand_in()->restart();
    settings().reuses_addresses_after_reset = variant % 2 == 0;
    Pool pool = pool_on_system({.backing = static_cast<Backing>(variant / 2 % 3),
                                .budget = kBudget,
                                .max_spare = variant / 6 % 2 == 0 ? 0 : kUnlimited,
                                .release_after = kNever,
                                .leak_age = kLeakAge});
    Model model(pool);
    for (const auto& [kind, choice] : steps) {
      pass(model.take_step(kind, choice));
      model.check();
    }
    model.finish();
  };
  EXPECT_TRUE(rc::check(property));
}

}  // namespace
}  // namespace pinledger::test
