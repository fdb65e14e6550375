// Findings from books that are made up for the purpose.
#include <gmock/gmock.h>

#include "audit/postmortem.hpp"
#include "audit/survey_steps.hpp"
#include "ledger/watch_tags.hpp"

namespace pinledger::audit {
namespace {

using testing::Contains;
using testing::HasSubstr;

ledger::Books empty_books() {
  ledger::Books books;
  books.stats.budget_bytes = kUnlimited;
  return books;
}

TEST(Findings, InAnOlderLedgerLargerYoungSitesDoNotHideTheLineOfALeak) {
  ledger::Books books = empty_books();
  books.tags.push_back({.name = {}, .aged_trend = {.rises = ledger::GrowthTrend::kRisesOfALeak}});
  const auto stack = std::make_shared<profile::Stack>();
  books.sites.assign(3, {.live_bytes = 1_GiB, .stack = stack});
  books.sites.push_back({.live_bytes = 1_MiB, .aged_bytes = 1_MiB, .stack = stack});
  Findings findings;
  examine_pool({}, books, findings);
  ASSERT_EQ(findings.at(0).sites.size(), 1);
  EXPECT_EQ(findings[0].sites[0].aged_bytes, 1_MiB);
}

TEST(Findings, FreeSlabsThatAChildMapsAreNoRoomInTheBudget) {
  ledger::Books books;
  books.stats.budget_bytes = 105_MiB;
  books.stats.reserved_bytes = books.stats.free_bytes = 100_MiB;
  Findings findings;
  examine_pool({}, books, findings);
  EXPECT_TRUE(findings.empty());
  books.pool.inherited_bytes = 100_MiB;
  examine_pool({}, books, findings);
  EXPECT_EQ(findings.at(0).kind, "budget");
  EXPECT_EQ(findings[0].bytes, 100_MiB);
  EXPECT_THAT(findings[0].evidence, Contains(HasSubstr("a forked child maps it")));
}

TEST(Findings, AKillsEvidenceHasNoFigureThatWasNotRead) {
  Records records;
  Record& record = records.records.emplace_back();
  record.fate = Record::Fate::killed;
  record.books = empty_books();
  record.books.history = {{.unix_ms = 9000}, {.unix_ms = 1000, .anonymous_bytes = 1_GiB}};
  const std::vector<std::string> evidence = examine_records(records).at(0).evidence;
  EXPECT_THAT(evidence, testing::Not(Contains(HasSubstr("under that limit"))));
  EXPECT_THAT(evidence, Contains(HasSubstr("In its last 0 ms"))) << "the clock was set back";
}

TEST(Findings, PinsOfAProcessThatEndedDuringTheReportAreNoProblem) {
  std::vector<Survey> looks(2);
  looks[0].everyone.emplace_back().has_context = true;
  looks[1].pins = NodePins{.total = 1_GiB, .unattributed = 1_GiB};
  EXPECT_FALSE(has_problem(examine_node(looks, {})));
  looks[0].everyone.clear();
  EXPECT_TRUE(has_problem(examine_node(looks, {})));
}

TEST(Findings, AWatchedProgramExplainsWhatItUnmappedWhileRegistered) {
  Survey survey;
  survey.everyone.emplace_back();
  Process& process = survey.processes.emplace_back();
  process.outside.emplace();
  std::vector<ledger::TagRow>& tags = process.watch.emplace().books.tags;
  tags.resize(ledger::kWatchTagNames.size());
  tags[static_cast<std::size_t>(ledger::WatchTag::unmapped_while_registered)].live_bytes = 1_GiB;
  EXPECT_EQ(explain_pins(1_GiB, survey).unattributed, 0);
}

}  // namespace
}  // namespace pinledger::audit
