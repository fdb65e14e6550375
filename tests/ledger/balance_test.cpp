// The check that reserved = live + padding + pending + free.
#include <gmock/gmock.h>

#include "audit/finding.hpp"
#include "pool/balance_check.hpp"

namespace pinledger::detail {
namespace {

ledger::Books books_with_free_bytes(std::uint64_t free_bytes) {
  ledger::Books books;
  books.stats.budget_bytes = kUnlimited;
  books.stats.reserved_bytes = 8_MiB;
  books.stats.live_bytes = books.tags.emplace_back().live_bytes = 3_MiB;
  books.stats.free_bytes = free_bytes;
  return books;
}

TEST(Balance, BytesThatAPoolAtRestCannotAccountForAreAFinding) {
  BalanceCheck check;
  ledger::Books books = books_with_free_bytes(4_MiB);
  EXPECT_FALSE(check.observe(books.stats));
  EXPECT_TRUE(check.observe(books.stats));
  EXPECT_FALSE(check.observe(books.stats)) << "it is news only once";
  check.square_up(books);
  EXPECT_EQ(books.pool.drift_bytes, 1_MiB);
  EXPECT_EQ(books.stats.free_bytes, 4_MiB) << "the drift is not hidden";
  audit::Findings findings;
  audit::examine_pool({}, books, findings);
  EXPECT_EQ(findings.at(0).kind, "drift");
  EXPECT_EQ(findings[0].bytes, 1_MiB);
}

TEST(Balance, CountsThatRanBesideOtherThreadsAreNoDrift) {
  BalanceCheck check;
  ledger::Books books = books_with_free_bytes(6_MiB);
  for (; books.stats.allocations < 5; ++books.stats.allocations) {
    EXPECT_FALSE(check.observe(books.stats));
  }
  check.square_up(books);
  EXPECT_EQ(books.pool.drift_bytes, 0);
  EXPECT_EQ(books.stats.free_bytes, 5_MiB);
}

}  // namespace
}  // namespace pinledger::detail
