// One budget for the ranks of a job.
#include <unistd.h>

#include <csignal>
#include <list>

#include "base/text.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using testing::StartsWith;

class Group : public AnyDriverTest {
 protected:
  static constexpr const char* kOptions = "backing=pageable, group=job, group_budget=256M";

  Child& add_rank() {
    Child& rank = ranks_.emplace_back(std::vector{built("bin/puppet")});
    EXPECT_EQ(rank.ask(concat("pool ", kOptions)), "ok");
    return rank;
  }

  TempDir moved_;
  std::list<Child> ranks_;
  std::string allocate_64_ = concat("alloc ", 64_MiB);
};

TEST_F(Group, IsFilledExactlyWhenAllRanksGrowAtOnce) {
  for (int rank = 0; rank < 8; ++rank) add_rank();
  for (int round = 0; round < 5; ++round) {
    for (const Child& rank : ranks_) rank.send(allocate_64_);
    std::vector<const Child*> winners;
    for (const Child& rank : ranks_) {
      if (rank.read_line() == "ok") winners.push_back(&rank);
    }
    ASSERT_EQ(winners.size(), 4);
    for (const Child* rank : winners) EXPECT_EQ(rank->ask("free") + rank->ask("trim"), "okok");
  }
}

TEST_F(Group, AStoppedRankHangsNobodyAndAKilledRanksShareComesBack) {
  Child& rank = add_rank();
  for (int block = 0; block < 3; ++block) ASSERT_EQ(rank.ask(allocate_64_), "ok");
  rank.signal(SIGSTOP);
  Pool pool = Pool::from_string(kOptions);
  const Buffer last = pool.allocate(64_MiB);
  EXPECT_THAT(
      allocation_error(pool, 192_MiB),
      AllOf(StartsWith("over_budget"), HasSubstr("group_budget of 256 MiB of group 'job'")));
  rank.signal(SIGKILL);
  rank.finish();
  EXPECT_EQ(allocation_error(pool, 192_MiB), "no error");
}

TEST_F(Group, AForkedChildDoesNotKeepItsParentsShare) {
  auto pool = std::make_unique<Pool>(parse_options(kOptions));
  pool->reserve(256_MiB);
  const Child child([] {
    wait_for_end_of_input();
    return 0;
  });
  EXPECT_THAT(add_rank().ask(allocate_64_), StartsWith("over_budget"));
  pool.reset();
  EXPECT_EQ(ranks_.back().ask(allocate_64_), "ok");
}

TEST_F(Group, KeepsOneBudgetWhenItsFileOrItsFolderIsRemoved) {
  Child& first = add_rank();
  for (int block = 0; block < 2; ++block) ASSERT_EQ(first.ask(allocate_64_), "ok");
  first.signal(SIGSTOP);
  for (const std::string& name : ledgers_.files()) std::filesystem::remove(ledgers_.path(name));
  const Child& second = add_rank();
  EXPECT_THAT(second.ask(concat("alloc ", 192_MiB)), StartsWith("over_budget"));
  EXPECT_EQ(second.ask(allocate_64_), "ok");

  std::filesystem::rename(ledgers_.path(), moved_.path("old"));
  std::filesystem::create_directory(ledgers_.path());
  const Child& third = add_rank();
  EXPECT_EQ(third.ask(allocate_64_), "ok");
  first.signal(SIGCONT);
  for (const Child& rank : ranks_) EXPECT_THAT(rank.ask(allocate_64_), StartsWith("over_budget"));
  first.signal(SIGKILL);
  first.finish();
  EXPECT_EQ(third.ask(concat("alloc ", 128_MiB)), "ok");
}

TEST_F(Group, PoolsOfOneProcessKeepOneBudgetWithoutTheFileAndOtherGroupsTheirOwn) {
  Pool first = Pool::from_string("backing=pageable, group=job, group_budget=16M");
  const Buffer all = first.allocate(16_MiB);
  ASSERT_TRUE(
      std::filesystem::remove(ledgers_.path(concat("pinledger-group.", geteuid(), ".job"))));
  Pool second = Pool::from_string("backing=pageable, group=job, group_budget=16M");
  EXPECT_THAT(allocation_error(second, 4_MiB), StartsWith("over_budget"));
  Pool other = Pool::from_string("backing=pageable, group=other, group_budget=16M");
  EXPECT_EQ(allocation_error(other, 16_MiB), "no error");
}

TEST_F(Group, TheLastMemberRemovesItsFile) {
  ASSERT_EQ(add_rank().ask(allocate_64_), "ok");
  ASSERT_EQ(add_rank().ask(allocate_64_), "ok");
  for (Child& rank : ranks_) EXPECT_EQ(rank.finish().status, 0);
  EXPECT_THAT(ledgers_.files(), IsEmpty());
}

}  // namespace
}  // namespace pinledger::test
