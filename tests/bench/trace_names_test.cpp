#include "bench/trace_names.hpp"

#include <gmock/gmock.h>

namespace bench {
namespace {

using testing::ElementsAre;

TEST(TraceNames, KeepTheirDots) {
  EXPECT_THAT(name_traces({"t/llama3.1_8b.csv", "t/llama3.1_70b.csv", "llama3.1.csv",
                           "llama3.2.CSV", "v1.5", ".csv"},
                          false),
              ElementsAre("llama3.1_8b", "llama3.1_70b", "llama3.1", "llama3.2", "v1.5", ".csv"));
}

TEST(TraceNames, AreWholePathsWhereTheyWouldBeAmbiguous) {
  EXPECT_THAT(name_traces({"old/a.csv", "new/a.csv", "b.csv", "b", "b.csv.csv"}, false),
              ElementsAre("old/a.csv", "new/a.csv", "./b.csv", "./b", "b.csv"));
}

TEST(TraceNames, AreTheSameForAPathThatIsGivenTwice) {
  EXPECT_THAT(name_traces({"a.csv", "./a.csv"}, false), ElementsAre("a", "a"));
}

TEST(TraceNames, StayInTheirCellAndStayDistinct) {
  EXPECT_THAT(name_traces({"a|b.csv", "a\\x7cb.csv", "\n\x1b.csv", "缓存 1.csv"}, false),
              ElementsAre("a\\x7cb", "a\\x5cx7cb", "\\x0a\\x1b", "缓存 1"));
}

TEST(TraceNames, LoseTheirSeedOnlyOnRequest) {
  const std::vector<std::string> paths{"t/a.1.csv", "t/a.12.csv", "t/b.1_8b.csv", "t/b.1_7b.3.csv"};
  EXPECT_THAT(name_traces(paths, false), ElementsAre("a.1", "a.12", "b.1_8b", "b.1_7b.3"));
  EXPECT_THAT(name_traces(paths, true), ElementsAre("a", "a", "b.1_8b", "b.1_7b"));
  EXPECT_THAT(name_traces({"old/a.1.csv", "new/a.2.csv"}, true),
              ElementsAre("old/a.csv", "new/a.csv"));
}

}  // namespace
}  // namespace bench
