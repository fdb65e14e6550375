// The flags of the command.
#include <gmock/gmock.h>

#include "support/own_procfs.hpp"
#include "support/process_state.hpp"

namespace pinledger::test {
namespace {

class TimeFlags : public testing::Test {
 protected:
  /// With no process to watch and one table to print, neither command waits for that time.
  static Child::Ending watch(const char* time) { return run_reader({"report", "--watch", time}); }
  static Child::Ending interval(const char* time) {
    return run_reader({"top", "-n", "1", "--interval", time});
  }
  static void expect_refused(const Child::Ending& ending, const std::string& words) {
    EXPECT_EQ(ending.status, 2);
    EXPECT_THAT(ending.output, testing::HasSubstr(words));
  }

  TempDir ledgers_;
  ScopedVariable folder_{"PINLEDGER_DIR", ledgers_.path()};
};

TEST_F(TimeFlags, TakeTimesAsOptionsDoAndBareSeconds) {
  for (const char* time : {"1s", "100ms", "1.5 S", "2min", "1", "0.5", ".5", "1e-1"}) {
    EXPECT_EQ(interval(time).status, 0) << time;
  }
  for (const char* time : {"0", "0.0", "0s", "10ms", "0.01"}) {
    EXPECT_EQ(watch(time).status, 0) << time;
  }
}

TEST_F(TimeFlags, CountEachUnitAtItsWorth) {
  for (const char* hour : {"3600", "3600000ms", "3600s", "60m", "1h"}) {
    EXPECT_EQ(interval(hour).status, 0) << hour;
  }
  for (const char* more : {"3601", "3600001ms", "3601s", "61m", "1.01h", "1d", "never", "99ms"}) {
    expect_refused(interval(more), "from 100ms to 1h");
  }
}

TEST_F(TimeFlags, NameTheFlagAndTheValueOfAMistake) {
  for (const std::string bad : {"1x", "s", "1s1", "-1", "nan", "inf", "1e999", "", "2h"}) {
    expect_refused(watch(bad.c_str()), "--watch: '" + bad + "' is not a time from 0 to 1h");
  }
}

}  // namespace
}  // namespace pinledger::test
