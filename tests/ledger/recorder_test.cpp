#include "ledger/recorder.hpp"

#include <gtest/gtest.h>

#include "audit/postmortem.hpp"
#include "support/temp_dir.hpp"

namespace pinledger::ledger {
namespace {

TEST(Recorder, KeepsABoundedHistoryOfTheWholeLife) {
  constexpr std::uint64_t kLife = 2'000'000;
  const test::TempDir folder;
  ledger::Books books;
  Recorder recorder(folder.path(), books, {});
  while ((books.pool.published_unix_ms += 1000) <= kLife) recorder.write(books);

  const std::vector<ledger::Moment> history =
      audit::read_records(folder.path()).records.at(0).books.history;
  EXPECT_LE(history.size(), ledger::kMostMoments);
  EXPECT_EQ(history.front().unix_ms, 0);
  EXPECT_EQ(history.back().unix_ms, kLife);
  for (std::size_t i = 1; i < history.size(); ++i) {
    EXPECT_LE(history[i].unix_ms - history[i - 1].unix_ms, kLife / 50);
  }
}

}  // namespace
}  // namespace pinledger::ledger
