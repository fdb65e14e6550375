// Bad input gets a named error, and changes nothing.
#include <barrier>
#include <thread>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using testing::StartsWith;
using Misuse = AnyDriverTest;

TEST_F(Misuse, BadPointersAreNamedForSmallAndLargeBlocks) {
  Pool pool;
  Pool other;
  for (const std::size_t bytes : {1_KiB, 300_KiB, 9_MiB}) {
    const Buffer live = pool.allocate(bytes);
    const Buffer foreign = other.allocate(bytes);
    void* freed = pool.allocate(bytes).detach();
    pool.free(freed);
    int on_the_stack = 0;
    const std::initializer_list<std::pair<void*, const char*>> cases{
        {freed, "double_free"},
        {&live.as<char>()[1], "interior_pointer"},
        {&live.as<char>().back(), "interior_pointer"},
        {foreign.data(), "foreign_pointer"},
        {&on_the_stack, "foreign_pointer"},
        {pointer_to(~Address{0}), "foreign_pointer"}};
    for (const auto& entry : cases) {
      EXPECT_THAT(error_of([&] { pool.free(entry.first); }), StartsWith(entry.second));
      EXPECT_THAT(error_of([&] { pool.free(entry.first, nullptr); }), StartsWith(entry.second));
      EXPECT_THAT(error_of([&] { pool.use(entry.first, nullptr); }), StartsWith(entry.second));
    }
    EXPECT_EQ(pool.stats().live_bytes, bytes);
    EXPECT_TRUE(books_balance(pool));
  }
  EXPECT_EQ(pool.stats().misuses, 3 * 6 * 3);
}

TEST_F(Misuse, APendingBlockCannotBeFreedAgain) {
  select_gpu(0);
  Pool pool;
  const OwnStream stream;
  void* block = pool.allocate(1_KiB).detach();
  const Kernel kernel(stream);
  pool.free(block, stream);
  EXPECT_THAT(error_of([&] { pool.free(block); }), StartsWith("double_free"));
  EXPECT_EQ(pool.stats().pending_bytes, 1_KiB);
}

TEST_F(Misuse, OfTwoFreesAtOnceExactlyOneSucceeds) {
  Pool pool;
  std::vector<void*> blocks(2000);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    blocks[i] = pool.allocate(i % 10 == 0 ? 100_KiB : 1_KiB).detach();
  }
  std::atomic<std::size_t> successes{0};
  std::barrier together(2);
  const auto free_all = [&] {
    for (void* block : blocks) {
      together.arrive_and_wait();
      if (pinledger_free(pool.handle(), block) == PINLEDGER_OK) ++successes;
    }
  };
  std::thread other(free_all);
  free_all();
  other.join();
  EXPECT_EQ(successes, blocks.size());
  EXPECT_TRUE(books_balance(pool));
}

TEST_F(Misuse, BadRequestsPinNothing) {
  Pool pool({.budget = 64_MiB});
  EXPECT_THAT(allocation_error(pool, SIZE_MAX), StartsWith("size_overflow"));
  EXPECT_THAT(allocation_error(pool, SIZE_MAX - 4095), StartsWith("size_overflow"));
  EXPECT_THAT(allocation_error(pool, 64_MiB + 1),
              AllOf(StartsWith("over_budget"), HasSubstr("budget of 64 MiB")));
  EXPECT_THAT(allocation_error(pool, 1, Tag{7}), AllOf(StartsWith("unknown_tag"), HasSubstr("7")));
  for (const std::size_t alignment : {std::size_t{0}, std::size_t{48}, 4_MiB}) {
    EXPECT_THAT(error_of([&] { pool.allocate(1, Tag::untagged, alignment).release(); }),
                StartsWith("invalid_argument"));
  }
  EXPECT_THAT(error_of([&] { pool.reserve(SIZE_MAX); }), StartsWith("size_overflow"));
  EXPECT_THAT(error_of([&] { pool.reserve(65_MiB, 1_MiB); }), StartsWith("over_budget"));
  for (const std::string& name : {std::string(), std::string(128, 'x')}) {
    EXPECT_THAT(error_of([&] { std::ignore = pool.tag(name); }), StartsWith("invalid_argument"));
  }
  EXPECT_EQ(pool.stats().pins, 0);
}

TEST_F(Misuse, ZeroBytesAndANullFreeAreFine) {
  Pool pool;
  Buffer empty = pool.allocate(0);
  EXPECT_EQ(empty.data(), nullptr);
  empty.release(nullptr);
  pool.free(nullptr);
  pool.free(nullptr, nullptr);
  EXPECT_EQ(pool.stats().misuses + pool.stats().pins, 0);
}

TEST_F(Misuse, TheCApiNamesANullArgument) {
  const Pool pool;
  void* block = &block;
  EXPECT_EQ(pinledger_alloc(nullptr, 1, 0, &block), PINLEDGER_INVALID_ARGUMENT);
  EXPECT_THAT(pinledger_last_error(), HasSubstr("'pool'"));
  EXPECT_EQ(block, nullptr);
  EXPECT_EQ(pinledger_alloc(pool.handle(), 1, 0, nullptr), PINLEDGER_INVALID_ARGUMENT);
  EXPECT_THAT(pinledger_last_error(), HasSubstr("'out'"));
  EXPECT_EQ(pinledger_pool_destroy(pool.handle()), PINLEDGER_INVALID_ARGUMENT);
  std::thread([] { EXPECT_STREQ(pinledger_last_error(), ""); }).join();
}

TEST_F(Misuse, APoolThatEndsWithLiveBlocksReportsThemAndLeavesThemValid) {
  Buffer survivor;
  Buffer other;
  {
    Pool pool({.name = "early"});
    survivor = pool.allocate(1_MiB, pool.tag("loader"));
    other = pool.allocate(100, pool.tag("kv"));
    pool.allocate(50_MiB).release();
  }
  EXPECT_THAT(log_.lines(), ElementsAre(HasSubstr("'loader' 1 MiB in 1 block, 'kv' 100 B in 1")));
  fill(survivor, 'x');
  EXPECT_EQ(published().pool.ended, 1);
  EXPECT_EQ(published().stats.reserved_bytes, 4_MiB);

  survivor.release();
  other.release();
  Pool().trim();
  EXPECT_THAT(ledgers_.files(), IsEmpty()) << "any pool's trim or end releases what has emptied";
}

}  // namespace
}  // namespace pinledger::test
