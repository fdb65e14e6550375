// `pinledger report` and `pinledger doctor`, on living and killed programs.
#include "support/report.hpp"

#include <csignal>

#include "exporter/exporter_test.hpp"
#include "ledger/recorder.hpp"
#include "os/procfs.hpp"

namespace pinledger::test {
namespace {

class SimulatedReport : public ExporterTest {
 protected:
  static Json live_report() { return json_report({"--watch", "0"}); }
  static std::string place_of(const Json& site) {
    const Json& frame = site.at("stack").at(0);
    return concat(os::base_name(frame.value("file", "")), ":", frame.value("line", 0));
  }
  /// Kills the program once `figure` of its history has grown for a while.
  Json record_of_killed(Child& program, const char* figure) const {
    EXPECT_TRUE(eventually([&] {
      const Json history = json_report({"--from", records_.path()})["records"][0]["history"];
      return history.size() > 5 &&
             history.back()[figure] > history[history.size() / 2][figure].get<double>() + 20_MiB;
    }));
    program.signal(SIGKILL);
    program.finish();
    return json_report({"--from", records_.path()});
  }

  TempDir records_;
  std::string recorded_ = "PINLEDGER_OPTIONS=record=" + records_.path();
};

TEST_F(SimulatedReport, NamesTheLineOfOneForgottenFreeInAHundredButNotKeptWeights) {
  const ScopedVariable options("PINLEDGER_OPTIONS", "leak_age=600ms");
  const Child healthy({built("bin/leaky_loader"), "healthy"});
  ASSERT_NE(healthy.read_line(), "");
  const Child leaky({built("bin/leaky_loader")});
  const std::string place = leaky.read_line();
  Json report;
  ASSERT_TRUE(eventually([&] {
    return !finding_in(report = live_report(), "forgotten_free", leaky.pid()).is_null();
  }));
  const Json finding = finding_in(report, "forgotten_free", leaky.pid());
  EXPECT_EQ(finding["tag"], "model");
  EXPECT_EQ(place_of(finding["sites"][0]), place);
  EXPECT_THAT(finding["sites"][0]["stack"][0].dump(), HasSubstr("load_batch"));
  EXPECT_TRUE(finding_in(report, "forgotten_free", healthy.pid()).is_null());

  const auto ending = run_reader({"report", "--watch", "0", "--error-exitcode", "7"});
  EXPECT_EQ(ending.status, 7);
  EXPECT_THAT(ending.output, AllOf(HasSubstr(place), HasSubstr("What to do")));

  // Each of these gives the report's verdict.
  const std::string line = finding["line"];
  EXPECT_THAT(line, testing::EndsWith(place));
  EXPECT_THAT(run_reader({"top"}).output,
              testing::ContainsRegex(concat("LEAK in pid ", leaky.pid(), ": .* from .*", place)));
  const std::string scrape = metrics();
  expect_promtool_accepts(scrape);
  EXPECT_GT(
      sum_of(scrape, "pinledger_leaked_bytes", {pid_label(leaky.pid()), place, "tag=\"model\""}),
      0);
  EXPECT_GT(sum_of(scrape, "pinledger_leak_time_left_seconds", {pid_label(leaky.pid())}), 0);
  EXPECT_EQ(sum_of(scrape, "pinledger_leaking_lines", {pid_label(healthy.pid())}), 0);
}

TEST_F(SimulatedReport, AKilledJobIsExplainedFromItsRecord) {
  Child program({built("bin/leaky_loader")}, {recorded_});
  const std::string place = program.read_line();
  const Json report = record_of_killed(program, "reserved_bytes");
  EXPECT_EQ(report["records"][0]["fate"], "killed");
  const Json finding = finding_in(report, "killed");
  EXPECT_THAT(finding.dump(),
              AllOf(HasSubstr("pinned memory was growing"), HasSubstr("Tag 'model' grew"),
                    HasSubstr("was left under the limit of")));
  EXPECT_EQ(place_of(finding["sites"][0]), place);
}

TEST_F(SimulatedReport, ARecordShowsWhenOrdinaryMemoryGrewInstead) {
  Child program({built("bin/leaky_loader"), "malloc"}, {recorded_});
  ASSERT_NE(program.read_line(), "");
  EXPECT_THAT(finding_in(record_of_killed(program, "process_anonymous_bytes"), "killed").dump(),
              HasSubstr("Pinned memory is not the cause"));
}

TEST_F(SimulatedReport, AHealthyJobThatIsCancelledIsNoProblem) {
  Child program({built("bin/leaky_loader"), "healthy"}, {recorded_});
  ASSERT_NE(program.read_line(), "");
  program.signal(SIGTERM);
  program.finish();
  EXPECT_EQ(finding_in(json_report({"--from", records_.path()}), "killed")["severity"], "notice");
}

TEST_F(SimulatedReport, AJobThatExitedIsNoProblemAndBadRecordsAreNamed) {
  const auto report = [&] {
    return run(
        {built("bin/pinledger"), "report", "--from", records_.path(), "--error-exitcode", "9"});
  };
  EXPECT_THAT(report().output, HasSubstr("there is no record"));
  Child program({built("bin/puppet")}, {recorded_});
  drive(program, {"pool", alloc(1_MiB)});
  program.finish();
  records_.write("pinledger-record.1.junk", std::string(500, 'x'));
  EXPECT_EQ(report().status, 0);
  EXPECT_THAT(report().output,
              AllOf(HasSubstr("pool_ended"), HasSubstr("junk: it is not a record")));
  EXPECT_THAT(
      error_of([&] { Pool({.record = records_.path("pinledger-record.1.junk/a")}).trim(); }),
      AllOf(HasSubstr("can't make the folder"), HasSubstr("Not a directory")));
}

TEST_F(SimulatedReport, StacksThatReadTheSameAreShownOnce) {
  ledger::Books books;
  books.stats.budget_bytes = kUnlimited;
  books.pool.ended = 1;
  books.tags.push_back({.name = ledger::Name("batch"), .live_bytes = 5_MiB, .live_blocks = 5});
  for (std::uint64_t offset = 0; offset < 5; ++offset) {
    auto stack = std::make_shared<profile::Stack>(8, profile::Frame{"main.py", "train", 9, true});
    stack->front() = {"job.py", "load", 3, true};
    stack->push_back({"/no/python", "", offset});
    books.sites.push_back({.live_bytes = 1_MiB, .live_blocks = 1, .stack = stack});
  }
  ledger::Recorder(records_.path(), books, {}).write(books);
  const std::string text =
      run({built("bin/pinledger"), "report", "--from", records_.path()}).output;
  EXPECT_THAT(text, testing::ContainsRegex("batch +5.0M +- +0 +load at job.py:3\n\n"));
  EXPECT_THAT(text, HasSubstr("5 MiB in 5 blocks from\n      load at job.py:3\n"));
}

TEST_F(SimulatedReport, AStackLeadsWithTheUsersLineAndFoldsThoseOfLibraries) {
  ledger::Books books;
  books.stats.budget_bytes = kUnlimited;
  books.pool.ended = 1;
  books.tags.push_back({.name = ledger::Name("batch"), .live_bytes = 1_MiB, .live_blocks = 1});
  const profile::Frame library{"/env/lib/python3.12/site-packages/torch/nn.py", "call", 1, true};
  const profile::Stack stack{library, {"model.py", "forward", 3, true}, library,
                             library, {"job.py", "main", 9, true},      library};
  books.sites.push_back(
      {.live_bytes = 1_MiB, .live_blocks = 1, .stack = std::make_shared<profile::Stack>(stack)});
  ledger::Recorder(records_.path(), books, {}).write(books);
  EXPECT_THAT(run({built("bin/pinledger"), "report", "--from", records_.path()}).output,
              HasSubstr("from\n      forward at model.py:3\n      (2 frames in libraries)\n      "
                        "main at job.py:9\n  What"));
}

TEST_F(SimulatedReport, UntrackedBytesFollowCudaHostAllocAndIgnoreMalloc) {
  const Child program(
      {built("bin/careless"), "careful", "wait", "leak", "malloc", "wait", "fork", "wait"});
  const auto after_wait = [&](const char* metric) {
    while (program.read_line() != std::to_string(program.pid())) {
    }
    const auto figure = sum_of(metrics(), metric, {pid_label(program.pid())});
    program.send("");
    return figure;
  };
  EXPECT_EQ(after_wait("pinledger_untracked_bytes"), 0) << "the pool's slab is not untracked";
  EXPECT_EQ(after_wait("pinledger_untracked_bytes"), 128_MiB);
  EXPECT_EQ(after_wait("pinledger_unreleased_by_holder_bytes"), 128_MiB);
}

TEST_F(SimulatedReport, ASlabThatAChildHoldsIsUnreleasedOnce) {
  const Child program({built("bin/careless"), "fork_over_a_slab", "wait"});
  const std::string pid = pid_label(std::stoi(program.read_line()));
  const std::string scrape = metrics();
  EXPECT_EQ(sum_of(scrape, "pinledger_unreleased_bytes", {pid}), 128_MiB);
  EXPECT_EQ(sum_of(scrape, "pinledger_unreleased_by_holder_bytes", {pid}), 128_MiB);
}

TEST_F(SimulatedReport, AChildsOwnSharedMemoryIsNotUnreleased) {
  const Child program({built("bin/careless"), "fork_a_mapper", "wait"});
  ASSERT_NE(program.read_line(), "");
  const os::Procfs procfs("/proc");
  const os::Mappings mappings = procfs.mappings(program.pid()).value();
  if (std::none_of(mappings.begin(), mappings.end(), [&](const os::Mapping& mapping) {
        return mapping.path.starts_with("/dev/zero") && procfs.made_unix_ms(program.pid(), mapping);
      })) {
    GTEST_SKIP() << "the age of a mapping can't be read here";
  }
  EXPECT_EQ(sum_of(metrics(), "pinledger_unreleased_bytes", {pid_label(program.pid())}), 0);
}

TEST_F(SimulatedReport, ALedgerIsFoundInAContainerWithItsOwnPidsAndSharedMemory) {
  const std::vector<std::string> container{"unshare",      "-rmpf", "--kill-child",
                                           "--mount-proc", "sh",    "-c"};
  const auto inside = [&](const std::string& script) {
    auto command = container;
    command.push_back("mount -t tmpfs tmpfs $PINLEDGER_DIR && " + script);
    return command;
  };
  if (run(inside("true")).status != 0) GTEST_SKIP() << "namespaces are not allowed here";
  const Child program(inside("exec " + built("bin/puppet")), {"SLURM_JOB_ID=77", "RANK=3"});
  const std::string pool = concat("boxed-", program.pid());
  drive(program, {"pool name=" + pool, alloc(16_MiB)});
  EXPECT_THAT(ledgers_.files(), IsEmpty());
  const std::string scrape = metrics();
  EXPECT_EQ(sum_of(scrape, "pinledger_os_resident_bytes", {pool}), 16_MiB);
  EXPECT_EQ(sum_of(scrape, "pinledger_os_resident_bytes", {pool, pid_label(1)}), std::nullopt);
  EXPECT_TRUE(sum_of(scrape, "pinledger_process_info", {"slurm_job=\"77\"", "rank=\"3\""}));
}

TEST_F(SimulatedReport, DoctorCatchesADriverThatKeepsMemory) {
  const auto healthy = run({built("bin/pinledger"), "doctor"});
  EXPECT_EQ(healthy.status, 0) << healthy.output;
  EXPECT_THAT(healthy.output, testing::ContainsRegex("ok +host_alloc .* gone after its release"));
  const auto keeping = run({built("bin/pinledger"), "doctor"}, {"TEST_DRIVER_KEEP=2"});
  EXPECT_EQ(keeping.status, 1);
  EXPECT_THAT(keeping.output, testing::ContainsRegex("FAILED +host_alloc .* still holds it"));
}

TEST_F(SimulatedReport, EachCommandsHelpHasAnExample) {
  for (const std::string command : {"serve", "metrics", "top", "report", "run", "doctor"}) {
    EXPECT_THAT(run({built("bin/pinledger"), command, "--help"}).output,
                HasSubstr("Example:\n  pinledger " + command));
  }
}

}  // namespace
}  // namespace pinledger::test
