// `pinledger run`.
#include <fcntl.h>

#include <csignal>

#include "exporter/exporter_test.hpp"
#include "ledger/reader.hpp"
#include "support/report.hpp"

namespace pinledger::test {
namespace {

class SimulatedRun : public ExporterTest {
 protected:
  static std::vector<std::string> watched(std::vector<std::string> command) {
    command.insert(command.begin(), {built("bin/pinledger"), "run", "--error-exitcode", "9", "--"});
    return command;
  }
  static std::vector<std::string> recorded(const TempDir& folder,
                                           std::vector<std::string> command) {
    command = watched(std::move(command));
    command.insert(command.begin() + 2, {"--record", folder.path()});
    return command;
  }
  /// As from a launcher that drops LD_PRELOAD, so that only CUPTI is left.
  static std::vector<std::string> without_preload(std::vector<std::string> command) {
    command.insert(command.begin(), {"env", "-u", "LD_PRELOAD"});
    return command;
  }
  static bool has_cupti() { return os::status_of(built("lib/libpinledger_watch.so")).has_value(); }
  /// The report must have `words`, and the place that the program printed.
  static void expect_fault(std::vector<std::string> steps, const std::string& words) {
    steps.insert(steps.begin(), built("bin/careless"));
    for (const auto& command : {steps, has_cupti() ? without_preload(steps) : steps}) {
      Child child(watched(command));
      const std::string place = child.read_line();
      const Child::Ending ending = child.finish();
      EXPECT_EQ(ending.status, 9);
      EXPECT_THAT(ending.output,
                  AllOf(HasSubstr(words), HasSubstr(place + "\n"), HasSubstr("1 problem found")));
    }
  }
};

TEST_F(SimulatedRun, ACarefulProgramPasses) {
  const Child::Ending ending = run(watched({built("bin/careless"), "careful"}));
  EXPECT_EQ(ending.status, 0);
  EXPECT_THAT(ending.output, HasSubstr("CUDA processes seen: 1. No problem found."));
  EXPECT_THAT(ledgers_.files(), IsEmpty());
}

TEST_F(SimulatedRun, NamesTheLineOfEachKindOfMemoryLeftAtExit) {
  expect_fault({"leak", "leak"}, "never freed 256 MiB");
  expect_fault({"register"}, "never unregistered 128 MiB");
  expect_fault({"pool"}, "never freed 1 KiB in tag 'untagged' of pool 'default'");
  expect_fault({"vmm"}, "never released 128 MiB");
  expect_fault({"leak", "reset"}, "left 128 MiB to the end of its context");
}

TEST_F(SimulatedRun, NamesAFreeUnderAnotherContext) {
  expect_fault({"other_gpu"}, "under another context");
}

TEST_F(SimulatedRun, NamesTheRegistrationOfMemoryThatWasUnmapped) {
  expect_fault({"unmap"}, "unmapped 128 MiB from cudaHostRegister");
}

TEST_F(SimulatedRun, FollowsChildrenAndPassesOnArgumentsAndTheExitStatus) {
  const std::string program = built("bin/careless");
  const Child::Ending ending = run(watched(
      {"sh", "-c", "$0 leak; $0 careful; echo \"$@\"; exit 3", program, "[a,b]", "--", "-h"}));
  EXPECT_EQ(ending.status, 3);
  EXPECT_THAT(ending.output,
              AllOf(HasSubstr("[a,b] -- -h\n"), HasSubstr("seen: 2"), HasSubstr("1 problem")));
  EXPECT_EQ(run(watched({ledgers_.path("missing")})).status, 127);
}

TEST_F(SimulatedRun, ReportsOnlyItsOwnRecordsInASharedFolder) {
  const TempDir folder;
  Child careful(recorded(folder, {built("bin/careless"), "careful", "wait"}));
  ASSERT_NE(careful.read_line(), "");
  const Child::Ending leaky = run(recorded(folder, {built("bin/careless"), "leak", "pool"}));
  EXPECT_THAT(leaky.output, AllOf(HasSubstr("seen: 1."), HasSubstr("2 problems found")));
  folder.write("pinledger-record.1.damaged", "");

  const Child::Ending ending = careful.finish();
  EXPECT_EQ(ending.status, 0);
  EXPECT_THAT(ending.output, HasSubstr("seen: 1. No problem found."));
  EXPECT_EQ(json_report({"--from", folder.path()})["records"].size(), 4);
}

TEST_F(SimulatedRun, CallsThatChangeNoFigureDoNotWriteTheRecord) {
  const TempDir folder;
  EXPECT_EQ(run(recorded(folder, {built("bin/careless"), "remap"})).status, 0);
  const auto record = ledger::Reader::open(folder.files().at(0), ledger::FileKind::record);
  EXPECT_LT(std::get<ledger::Reader>(record).header().sequence, 100);
}

TEST_F(SimulatedRun, LeavesTheProgramsArgumentsAloneWithNoDashesBeforeIt) {
  const Child::Ending ending = run({built("bin/pinledger"), "run", "--error-exitcode", "9", "echo",
                                    "[a,b]", "--record", "--", "[c]"});
  EXPECT_THAT(ending.output, testing::StartsWith("[a,b] --record -- [c]\n"));
  EXPECT_EQ(ending.status, 9);
}

TEST_F(SimulatedRun, PassesOnTheHangupOfItsOwnTerminal) {
  os::File terminal = os::File::open("/dev/ptmx", O_RDWR | O_NOCTTY);
  std::array<char, 64> name{};
  if (::unlockpt(terminal.descriptor()) != 0 ||
      ::ptsname_r(terminal.descriptor(), name.data(), name.size()) != 0) {
    GTEST_SKIP() << "there are no terminals here";
  }
  Child child({"sh", "-c", R"(exec setsid -c "$0" run -- sh -c 'echo ready; exec sleep 60' <"$1")",
               built("bin/pinledger"), name.data()});
  ASSERT_EQ(child.read_line(), "ready");
  terminal = {};
  EXPECT_EQ(child.finish().status, 128 + SIGHUP);
}

TEST_F(SimulatedRun, AReportMeanwhileNamesTheLineOfARegistration) {
  const Child child(watched({built("bin/careless"), "register", "wait"}));
  const std::string place = child.read_line();
  EXPECT_TRUE(eventually([&] {
    return run_reader({"report", "--watch", "0"}).output.find(place) != std::string::npos;
  }));
}

TEST_F(SimulatedRun, MakesTheUntrackedFigureExactAndPassesOnSignals) {
  Child child(watched({built("bin/careless"), "register", "wait"}));
  const std::string place = child.read_line();
  const std::string pid = pid_label(std::stoi(child.read_line()));
  EXPECT_TRUE(
      eventually([&] { return sum_of(metrics(), "pinledger_untracked_bytes", {pid}) == 128_MiB; }));
  EXPECT_EQ(sum_of(metrics(), "pinledger_untracked_exact", {pid}), 1);
  child.signal(SIGTERM);
  EXPECT_THAT(child.read_line(), HasSubstr("seen: 1"));
  const Child::Ending ending = child.finish();
  EXPECT_EQ(ending.status, 128 + SIGTERM);
  EXPECT_THAT(ending.output, HasSubstr(place));
}

TEST_F(SimulatedRun, SaysSoWhenItCouldNotWatch) {
  EXPECT_THAT(run(watched({"true"})).output, HasSubstr("no process was watched"));
  if (!has_cupti()) GTEST_SKIP() << "there is no CUPTI";
  const auto command = watched(without_preload({built("bin/careless"), "leak"}));
  const Child::Ending held = run(command, {"TEST_CUPTI_HELD=1"});
  EXPECT_EQ(held.status, 9);
  EXPECT_THAT(held.output, HasSubstr("A profiler holds CUPTI"));
}

}  // namespace
}  // namespace pinledger::test
