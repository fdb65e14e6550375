// A pool's verdicts as findings, after a trip through the ledger's format.
#include <gmock/gmock.h>

#include "audit/postmortem.hpp"

namespace pinledger::audit {
namespace {

using profile::Frame;
using testing::Contains;
using testing::HasSubstr;
using Stage = profile::Verdict::Stage;

class LeakFindings : public testing::Test {
 protected:
  LeakFindings() {
    books_.stats.budget_bytes = kUnlimited;
    books_.pool.judges_sites = books_.pool.sample_every = 1;
    books_.pool.published_unix_ms = 600'000;
    books_.history.push_back({.unix_ms = 0});
    for (const char* name : {"untagged", "a", "b"})
      books_.tags.push_back({.name = ledger::Name(name)});
  }

  profile::Leak& add(profile::Stack stack, std::uint32_t tag = 0) {
    return books_.leaks.emplace_back(profile::Leak{
        {.stage = Stage::leaking,
         .tags = 1,
         .bytes_in_main_tag = 3_MiB,
         .bytes_per_hour = 18_MiB,
         .last_held_unix_ms = 600'000},
        {tag, 3_MiB, 0, 96, std::make_shared<profile::Stack>(std::move(stack)), 0, 0}});
  }
  static Frame script(const char* file, std::uint64_t line) { return {file, "step", line, true}; }

  [[nodiscard]] Findings findings(Life life = Life::goes_on) const {
    Findings found;
    examine_pool({}, ledger::decode(encode(books_)).value(), found, name_without_debug_info, life);
    return found;
  }

  ledger::Books books_;
};

TEST_F(LeakFindings, SayTheLineTheSizeThePaceAndTheTimeLeft) {
  profile::Verdict& verdict =
      add({script("/venv/site-packages/torch/io.py", 7), script("train.py", 42)}, 1).verdict;
  verdict.room_bytes = 36_MiB;
  verdict.seconds_left = 7200;
  const Finding finding = findings().at(0);
  EXPECT_EQ(finding.kind, "forgotten_free");
  EXPECT_EQ(finding.line, "train.py:42");
  EXPECT_THAT(finding.summary,
              HasSubstr("has leaked 3 MiB in 96 blocks from train.py:42, in tag 'a'"));
  EXPECT_THAT(
      finding.evidence,
      testing::ElementsAre("That is growing by 18 MiB an hour",
                           HasSubstr("None of these blocks was freed since 1970-01-01 00:00:00"),
                           HasSubstr("36 MiB that is left under the pool's budget in about 2 h"),
                           HasSubstr("A cache that is still filling looks the same")));
}

TEST_F(LeakFindings, OneLineIsOneFindingWhateverItsCallersAndTags) {
  add({script("io.py", 3), script("train.py", 10)}, 1);
  add({script("io.py", 3), script("train.py", 20)}, 2).site.error_bytes = 1_MiB;
  add({script("io.py", 4)});
  const Findings found = findings();
  ASSERT_EQ(found.size(), 2);
  EXPECT_THAT(found[0].summary, HasSubstr("about 6 MiB in 192 blocks from io.py:3, over 2 tags"));
  EXPECT_THAT(found[0].evidence, Contains(HasSubstr("is within 1 MiB in 19 cases of 20")));
  EXPECT_EQ(found[0].tag, "");
  EXPECT_EQ(found[0].sites.size(), 2);
}

TEST_F(LeakFindings, AdviceFitsTheCase) {
  add({});
  add({{"train.py", "DataLoader(Images)", 5, true, true}, script("train.py", 9)});
  add({script("feed.py", 1)}).verdict.is_backlog = 1;
  add({{"/bin/job", "", 16}});
  const Findings found = findings();
  EXPECT_THAT(found.at(0).advice, HasSubstr("Look again later"));
  EXPECT_THAT(found.at(1).advice, HasSubstr("keeps batches that its loader has pinned"));
  EXPECT_EQ(found.at(1).line, "train.py:9");
  EXPECT_THAT(found.at(2).advice, HasSubstr("a queue with no bound"));
  EXPECT_THAT(found.at(3).advice, HasSubstr("Free these blocks"));
  books_.pool.sample_every = 0;
  EXPECT_THAT(findings().at(0).advice, HasSubstr("sample_every=0 keeps no stacks"));
}

TEST_F(LeakFindings, ALeakThatIsOverShowsOnlyInARecordAndByHowLongItLasted) {
  profile::Verdict& verdict = add({script("train.py", 42)}).verdict;
  verdict.stage = Stage::over;
  verdict.last_held_unix_ms = 590'000;
  EXPECT_TRUE(findings().empty());
  EXPECT_TRUE(has_problem(findings(Life::is_over)));
  EXPECT_THAT(findings(Life::is_over).at(0).summary, HasSubstr("had leaked 3 MiB"));
  verdict.last_held_unix_ms = 400'000;
  EXPECT_EQ(findings(Life::is_over).at(0).severity, Finding::Severity::notice);
  verdict.last_held_unix_ms = 60'000;
  EXPECT_TRUE(findings(Life::is_over).empty()) << "that was a load at the start";
}

TEST_F(LeakFindings, VerdictsPastTheLimitAreCounted) {
  for (std::uint64_t line = 1; line <= profile::kMostLeaks + 5; ++line)
    add({script("job.py", line)});
  const Findings found = findings();
  EXPECT_EQ(found.size(), profile::kMostLeaks);
  EXPECT_THAT(found.back().evidence, Contains(HasSubstr("5 more stacks")));
}

}  // namespace
}  // namespace pinledger::audit
