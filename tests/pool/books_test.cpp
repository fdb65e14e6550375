// Tags, ages, peaks and the ledger.
#include <sys/stat.h>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using std::chrono::minutes;
using Books = AnyDriverTest;

TEST_F(Books, LiveIsWhatWasAskedForAndPaddingIsTheRest) {
  Pool pool;
  const Tag loader = pool.tag("loader");
  EXPECT_EQ(pool.tag("loader"), loader);
  EXPECT_EQ(pool.tag("untagged"), Tag::untagged);
  const Buffer small = pool.allocate(1000, loader);
  const Buffer large = pool.allocate(1_MiB + 1, loader);
  const Stats stats = pool.stats();
  EXPECT_EQ(stats.live_bytes, 1_MiB + 1001);
  EXPECT_EQ(stats.padding_bytes, 24 + 4095);
  EXPECT_EQ(stats.reserved_bytes, 4_MiB);
  EXPECT_EQ(pool.tags().at(1).name, "loader");
  EXPECT_EQ(pool.tags().at(1).live_blocks, 2);
  EXPECT_TRUE(books_balance(pool));
}

TEST_F(Books, ASlabIsPublishedAtOnceInAPoolOfVeryManyBlocks) {
  Pool pool;
  std::vector<Buffer> buffers(200'000);
  for (Buffer& buffer : buffers) buffer = pool.allocate(256);
  pool.publish();
  const Buffer large = pool.allocate(70_MiB);
  const ledger::Books books = published();
  const Stats& stats = books.stats;
  EXPECT_EQ(stats.reserved_bytes, pool.stats().reserved_bytes);
  EXPECT_EQ(books.slabs.size(), stats.slabs);
  EXPECT_GE(stats.live_blocks, buffers.size());
  EXPECT_EQ(books.pool.reserved_by_backing.at(static_cast<std::size_t>(Backing::host_alloc)),
            stats.reserved_bytes);
  pool.publish();
  EXPECT_EQ(published().stats.live_blocks, buffers.size() + 1);
}

TEST_F(Books, PeaksOutlastTheirBlocksUntilTheyAreReset) {
  Pool pool;
  const Buffer kept = pool.allocate(100);
  pool.allocate(5000).release();
  EXPECT_EQ(pool.stats().peak_live_bytes, 5100);
  pool.allocate(20_MiB).release();
  pool.trim();
  EXPECT_EQ(pool.stats().peak_live_bytes, 20_MiB + 100);
  EXPECT_EQ(pool.stats().peak_reserved_bytes, 24_MiB);
  pool.reset_peaks();
  EXPECT_EQ(pool.stats().peak_live_bytes, 100);
  EXPECT_EQ(pool.stats().peak_reserved_bytes, 4_MiB);
}

TEST_F(Books, BlocksAgeUnlessTheirTagIsLongLived) {
  Pool pool = pool_on_system({});
  const Tag batches = pool.tag("batches");
  const Buffer old = pool.allocate(1_MiB, batches);
  const Buffer weights = pool.allocate(2_MiB, pool.long_lived_tag("weights"));
  pass(minutes(9));
  EXPECT_EQ(pool.tags().at(1).aged_bytes, 0);
  const Buffer young = pool.allocate(3_KiB, batches);
  pass(minutes(2));
  EXPECT_EQ(pool.tags().at(1).aged_bytes, 1_MiB);
  EXPECT_EQ(pool.tags().at(2).aged_bytes, 0);
}

TEST_F(Books, TagsPastTheLimitShareOneAndKeepTheTotalsRight) {
  Pool pool;
  std::vector<Buffer> buffers(1100);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    buffers[i] = pool.allocate(10, pool.tag(std::to_string(i)));
  }
  EXPECT_EQ(pool.tags().size(), ledger::kMostTags);
  EXPECT_EQ(pool.tags().back().name, "overflow");
  EXPECT_TRUE(books_balance(pool));
  EXPECT_THAT(log_.lines(), ElementsAre(HasSubstr("run out of tags")));
}

TEST_F(Books, TheLedgerFollowsSlabsAtOnceAndBlocksByItself) {
  {
    Pool pool({.name = "input"});
    Buffer buffer = pool.allocate(10_MiB);
    EXPECT_EQ(published().pool.name.view(), "input");
    EXPECT_EQ(published().stats.reserved_bytes, 10_MiB);
    buffer.release();
    EXPECT_TRUE(eventually([&] { return published().stats.free_bytes == 10_MiB; }));
    struct stat status {};
    ASSERT_EQ(::stat(ledgers_.files().at(0).c_str(), &status), 0);
    EXPECT_EQ(status.st_mode & 0777U, 0600);
  }
  EXPECT_THAT(ledgers_.files(), IsEmpty());
}

TEST_F(Books, PoolsOfOneNameAreToldApart) {
  const Pool first({.name = "input"});
  const Pool second({.name = "input"});
  EXPECT_EQ(second.options().name, "input-2");
}

TEST_F(Books, APoolWorksWithoutALedgerAndWarnsOnce) {
  const ScopedVariable folder("PINLEDGER_DIR", ledgers_.path("missing"));
  Pool first;
  Pool second;
  EXPECT_TRUE(first.allocate(100));
  EXPECT_THAT(log_.lines(), ElementsAre(AllOf(HasSubstr("missing"), HasSubstr("No such file"))));
}

TEST_F(Books, WhatTheKernelWillNotTellIsAbsent) {
  const TempDir empty;
  system_.procfs = empty.path();
  Pool pool = pool_on_system({});
  pool.allocate(8_MiB).release();
  EXPECT_EQ(pool.audit().resident_bytes, std::nullopt);
  EXPECT_FALSE(pool.audit().agrees());
  pool.trim();
  EXPECT_EQ(pool.stats().unchecked_unpins, 1);
}

}  // namespace
}  // namespace pinledger::test
