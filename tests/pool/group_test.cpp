// One budget for the ranks of a job.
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

TEST_F(Group, TheLastMemberRemovesItsFile) {
  ASSERT_EQ(add_rank().ask(allocate_64_), "ok");
  ASSERT_EQ(add_rank().ask(allocate_64_), "ok");
  for (Child& rank : ranks_) EXPECT_EQ(rank.finish().status, 0);
  EXPECT_THAT(ledgers_.files(), IsEmpty());
}

}  // namespace
}  // namespace pinledger::test
