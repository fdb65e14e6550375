// A real pool's verdicts, on a clock that the test moves.
#include "audit/finding.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using namespace std::chrono_literals;

class Verdicts : public AnyDriverTest {
 protected:
  /// Calls `work` once in each of so many seconds, and returns the findings at the end.
  audit::Findings findings_after(int seconds, Pool& pool, const std::function<void(int)>& work) {
    for (int second = 0; second < seconds; ++second) {
      work(second);
      pass(1s);
      pool.publish();
    }
    audit::Findings findings;
    examine_pool({}, published(), findings);
    return findings;
  }
};

TEST_F(Verdicts, ANewTagForEachRequestIsOneFindingWithTheTimeLeftInTheBudget) {
  Pool pool = pool_on_system({.budget = 64_MiB, .leak_age = 3s});
  std::vector<Buffer> kept;
  const audit::Findings findings = findings_after(30, pool, [&](int second) {
    kept.push_back(pool.allocate(1_MiB, pool.tag(std::to_string(second))));
  });
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(findings[0].summary,
              AllOf(HasSubstr("30 MiB in 30 blocks"), HasSubstr("over 30 tags")));
  EXPECT_NEAR(static_cast<double>(findings[0].verdict.value().seconds_left), 34, 4);
}

TEST_F(Verdicts, ALongLivedTagIsNeverJudged) {
  Pool pool = pool_on_system({.leak_age = 3s});
  std::vector<Buffer> kept;
  const auto keep = [&](int /*second*/) {
    kept.push_back(pool.allocate(1_KiB, pool.tag("cache")));
  };
  EXPECT_TRUE(has_problem(findings_after(20, pool, keep)));
  EXPECT_GE(published().tags.at(1).aged_trend.rises, ledger::GrowthTrend::kRisesOfALeak)
      << "an older command reads this";
  static_cast<void>(pool.long_lived_tag("cache"));
  EXPECT_THAT(findings_after(20, pool, keep), IsEmpty());
}

TEST_F(Verdicts, ASmallLeakHasItsStackAmongMoreLargerSitesThanALedgerLists) {
  Pool pool = pool_on_system({.leak_age = 3s});
  std::vector<Buffer> kept;
  kept.reserve(profile::kMostSites + 2);
  for (std::size_t site = 0; site < profile::kMostSites + 2; ++site) {
    kept.push_back(pool.allocate(64_KiB, pool.tag(std::to_string(site))));
  }
  // In the second of that burst, the leak's first block would be sampled only by chance.
  pass(1s);
  pool.publish();
  const audit::Findings findings =
      findings_after(20, pool, [&](int /*second*/) { kept.push_back(pool.allocate(64)); });
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].bytes, 20 * 64);
  EXPECT_THAT(findings[0].line, HasSubstr("driver_tests+0x"));
}

TEST_F(Verdicts, ABlockNamesItsReceiverAfterItsProducer) {
  Pool pool;
  const Buffer buffer = pool.allocate(100);
  const pinledger_frame producer{"Loader", "train.py", 5};
  ASSERT_EQ(pinledger_note_receiver(pool.handle(), buffer.data(), &producer), PINLEDGER_OK);
  pool.publish();
  const profile::Site site = published().sites.at(0);
  EXPECT_EQ(site.live_bytes, 100);
  EXPECT_TRUE(site.stack->at(0).is_producer);
  EXPECT_EQ(site.stack->at(0).identity, "Loader");
  EXPECT_FALSE(site.stack->at(1).interpreted);
  EXPECT_EQ(pinledger_note_receiver(pool.handle(), &pool, &producer), PINLEDGER_FOREIGN_POINTER);
  EXPECT_EQ(pinledger_note_receiver(pool.handle(), buffer.data(), nullptr),
            PINLEDGER_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace pinledger::test
