// libpinledger_preload.so, alone and under `pinledger run`.
#include <sstream>

#include "exporter/exporter_test.hpp"

namespace pinledger::test {
namespace {

using testing::Not;
using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string preload_library() { return built("lib/libpinledger_preload.so"); }

Words program(const Words& steps, const std::string& route = "lookup") {
  return Words{built(route == "linked" ? "bin/unmodified_linked" : "bin/unmodified"), route} +
         steps;
}

Words under_run(const Words& flags, const Words& command) {
  return Words{built("bin/pinledger"), "run", "--error-exitcode", "9"} + flags + Words{"--"} +
         command;
}

/// What the program prints with the library in LD_PRELOAD.
std::string served(const Words& command, const Words& variables = {}) {
  const Child::Ending ending = run(command, Words{"LD_PRELOAD=" + preload_library()} + variables);
  EXPECT_EQ(ending.status, 0) << ending.output;
  return ending.output;
}

/// It must print the same with a pool as with none, but for the causes of bad frees. Returns that.
std::string expect_as_in_cuda(const Words& command, const Words& variables = {}) {
  const Child::Ending plain = run(command);
  EXPECT_EQ(plain.status, 0) << plain.output;
  std::istringstream lines(served(command, variables));
  std::string printed;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("pinledger: pool 'drop-in' can't free")) printed += line + "\n";
  }
  EXPECT_EQ(printed, plain.output);
  return plain.output;
}

/// The report must have one problem, with `words` and the place that the program printed first.
void expect_one_problem(const Words& command, const std::string& words,
                        const Words& variables = {}) {
  const Child::Ending ending = run(command, variables);
  const std::string place = ending.output.substr(0, ending.output.find('\n') + 1);
  EXPECT_EQ(ending.status, 9);
  EXPECT_THAT(place, testing::StartsWith("unmodified.cpp:"));
  EXPECT_THAT(ending.output.substr(place.size()),
              AllOf(HasSubstr(words), HasSubstr(place), HasSubstr("1 problem found")));
}

class Preload : public AnyDriverTest {};
class SimulatedPreload : public ExporterTest {};
class PreloadRoute : public AnyDriverTest, public testing::WithParamInterface<const char*> {};

INSTANTIATE_TEST_SUITE_P(Each, PreloadRoute,
                         testing::Values("linked", "dlsym", "default", "lookup", "per_thread",
                                         "cuda_11"),
                         [](const auto& test) { return test.param; });

TEST_P(PreloadRoute, ServesFromThePool) {
  EXPECT_THAT(served(program({"leak", "pool"}, GetParam())),
              HasSubstr("pool: allocations 1 live 3145728\n"));
}

TEST_P(PreloadRoute, EveryAnswerIsTheDriversOwn) {
  EXPECT_THAT(expect_as_in_cuda(program({"questions"}, GetParam())),
              AllOf(HasSubstr("range 0 1 3145728\n"), HasSubstr("free 0 0\n")));
}

TEST_P(PreloadRoute, RunNamesALeakOnceInEitherMode) {
  const Words leak = program({"leak"}, GetParam());
  expect_one_problem(under_run({}, leak), "never freed 3 MiB from cudaHostAlloc");
  expect_one_problem(under_run({"--pool"}, leak), "3 MiB in tag 'untagged' of pool 'drop-in'");
}

TEST_F(Preload, TheAnswersHoldOnTheDriversOwnMemoryToo) {
  expect_as_in_cuda(program({"questions"}), {"PINLEDGER_OPTIONS=backing=host_alloc"});
}

TEST_F(Preload, ABlockThatIsFreedDuringACopyIsNotReused) {
  EXPECT_EQ(served(program({"copy", "pool"})), "copied 262144\npool: allocations 4 live 0\n");
}

TEST_F(Preload, ServesManyThreads) {
  const Child::Ending ending = run(under_run({"--pool"}, program({"churn", "pool"})));
  EXPECT_EQ(ending.status, 0);
  EXPECT_THAT(ending.output, AllOf(HasSubstr("faults 0\npool: allocations 400 live 0\n"),
                                   HasSubstr("seen: 1. No problem found.")));
}

TEST_F(Preload, AForkedChildReadsABlockAndCannotUseCuda) {
  EXPECT_THAT(expect_as_in_cuda(program({"fork"})), HasSubstr("child 42 3 3\nparent 42 0\n"));
}

TEST_F(Preload, AResetFreesTheBlocksAndThePoolCarriesOn) {
  for (const char* backing : {"auto", "host_alloc"}) {
    EXPECT_THAT(
        expect_as_in_cuda(program({"reset"}), {concat("PINLEDGER_OPTIONS=backing=", backing)}),
        HasSubstr("reset 0\nlost -1 1\nfresh 0 0\n"));
  }
  for (const Words& flags : {Words{}, Words{"--pool"}}) {
    expect_one_problem(under_run(flags, program({"reset"})), "1 MiB to the end of its context");
  }
}

TEST_F(SimulatedPreload, AResetOfOneGpuLeavesTheBlocksOfAnother) {
  EXPECT_EQ(expect_as_in_cuda(program({"other_gpu"})), "reset 0\nkept 1 42 0\n");
  EXPECT_THAT(run(under_run({"--pool"}, program({"other_gpu"}))).output,
              testing::EndsWith("seen: 1. No problem found.\n"));
  EXPECT_THAT(served(program({"other_gpu"}), {"PINLEDGER_OPTIONS=device=0"}),
              AllOf(HasSubstr("not served on GPU 1"), HasSubstr("kept 1 42 0\n")));
}

TEST_F(Preload, AFreeInAHostCallbackGetsTheDriversAnswer) {
  EXPECT_THAT(expect_as_in_cuda(program({"callback"})), HasSubstr("in a callback"));
}

TEST_F(Preload, WhatCannotBeServedGoesToTheDriverAndIsCounted) {
  expect_as_in_cuda(program({"own_context"}));
  const Child::Ending ending = run(under_run({"--pool"}, program({"write_combined", "pool"})));
  EXPECT_EQ(ending.status, 0);
  EXPECT_THAT(ending.output, AllOf(HasSubstr("no pool\n"), HasSubstr("Notice (not_served)"),
                                   HasSubstr("got 2 MiB from the driver")));
  EXPECT_THAT(
      run(under_run({"--pool"}, program({"own_context"}))).output,
      AllOf(HasSubstr("got 1 MiB from the driver"), HasSubstr("to the end of its context")));
}

TEST_F(Preload, TheBudgetHolds) {
  EXPECT_THAT(served(program({"leak", "leak_more", "pool"}), {"PINLEDGER_OPTIONS=budget=32MiB"}),
              AllOf(HasSubstr("can't allocate 64 MiB"), HasSubstr("error 2\n"),
                    HasSubstr("live 3145728\n")));
}

TEST_F(Preload, BadSettingsAreNamed) {
  const Words typo{"PINLEDGER_OPTIONS=budgte=1G"};
  EXPECT_THAT(served(program({"leak"}), typo),
              AllOf(HasSubstr("unknown option 'budgte'"), HasSubstr("error 3\n")));
  const Child::Ending ending = run(under_run({"--pool"}, {"echo", "started"}), typo);
  EXPECT_EQ(ending.status, 1);
  EXPECT_THAT(ending.output,
              AllOf(HasSubstr("unknown option 'budgte'"), Not(HasSubstr("started"))));
  EXPECT_THAT(served(program({"leak", "pool"}), {"PINLEDGER_PRELOAD=yes"}),
              AllOf(HasSubstr("bad value 'yes' for PINLEDGER_PRELOAD"), HasSubstr("no pool\n")));
}

TEST_F(SimulatedPreload, PreparesTheProgramsOwnMemoryAndPutsItOnTheBooks) {
  EXPECT_THAT(run(program({"register"})).output, HasSubstr("again 712\nmade by the driver 1\n"));
  Child child(program({"register", "leak", "wait"}), {"LD_PRELOAD=" + preload_library()});
  ASSERT_NE(child.read_line(), "");
  EXPECT_EQ(child.read_line(), "kept 42 again 712");
  EXPECT_EQ(child.read_line(), "made by the driver 0");
  ASSERT_NE(child.read_line(), "");
  const std::string pid = pid_label(std::stoi(child.read_line()));
  EXPECT_TRUE(eventually([&] {
    const std::string scrape = metrics();
    return sum_of(scrape, "pinledger_untracked_bytes", {pid}) == 16_MiB &&
           sum_of(scrape, "pinledger_tag_live_bytes", {pid}) == 3_MiB;
  })) << metrics();
  EXPECT_EQ(child.finish().status, 0);
  EXPECT_THAT(ledgers_.files(), IsEmpty());
}

TEST_F(SimulatedPreload, EveryReaderGivesTheSameVerdictInEitherMode) {
  const ScopedVariable options("PINLEDGER_OPTIONS", "leak_age=600ms");
  const TempDir folder;
  folder.write("known", "keep_leaking");
  for (const Words& flags : {Words{}, Words{"--pool"}, Words{"--suppress", folder.path("known")}}) {
    Child child(under_run(flags, program({"keep_leaking"})));
    int pid = 0;
    std::string place;
    std::istringstream(child.read_line()) >> pid >> place;
    const auto names_it = testing::ContainsRegex(concat("\\(forgotten_free\\): [^\n]*", place));
    const auto report = [&] { return run_reader({"report", "--watch", "0"}).output; };
    ASSERT_TRUE(eventually([&] { return testing::Value(report(), names_it); })) << report();
    EXPECT_THAT(run_reader({"top"}).output,
                testing::ContainsRegex(concat("LEAK in pid ", pid, ": [^\n]*", place)));
    EXPECT_GT(sum_of(metrics(), "pinledger_leaked_bytes", {pid_label(pid), place}), 0);
    EXPECT_EQ(sum_of(metrics(), "pinledger_leaking_lines", {pid_label(pid)}), 1);
    const bool is_suppressed = flags.size() == 2;
    const Child::Ending ending = child.finish();
    EXPECT_EQ(ending.status, is_suppressed ? 0 : 9) << ending.output;
    EXPECT_EQ(testing::Value(ending.output, names_it), !is_suppressed) << ending.output;
  }
}

TEST_F(Preload, RunSeesStreamOrderedPoolsInHostMemory) {
  for (const char* route : {"linked", "per_thread"}) {
    expect_one_problem(under_run({}, program({"stream_ordered"}, route)),
                       "never freed 3 MiB from cudaMallocFromPoolAsync");
  }
}

TEST_F(SimulatedPreload, ServesAProgramForANewerCudaWhileTheCallsAreTheSame) {
  EXPECT_THAT(served(program({"leak", "pool"}, "future")), HasSubstr("live 3145728\n"));
}

TEST_F(SimulatedPreload, RunLeavesCuptiAndItsVariableToAProfiler) {
  const Words leak = under_run({}, program({"leak"}));
  expect_one_problem(leak, "never freed 3 MiB", {"TEST_CUPTI_HELD=1"});
  expect_one_problem(leak, "never freed 3 MiB", {"CUDA_INJECTION64_PATH=libprofiler.so"});
  EXPECT_THAT(run(under_run({}, {"printenv", "CUDA_INJECTION64_PATH"}),
                  {"CUDA_INJECTION64_PATH=libprofiler.so"})
                  .output,
              testing::StartsWith("libprofiler.so\n"));
}

TEST_F(Preload, CuptiWatchesWhatGoesRoundThePreloadAndNoCallCountsTwice) {
  if (!os::status_of(built("lib/libpinledger_watch.so"))) GTEST_SKIP() << "there is no CUPTI";
  expect_one_problem(under_run({}, program({"leak"}, "unseen")), "never freed 8 MiB");
}

TEST_F(SimulatedPreload, AProgramThatLinksPinledgerKeepsItsOwnPools) {
  // The other library leads the pools' own pins to our hooks. It is loaded into `run` as well,
  // which ASan would refuse.
  for (const std::string& other : {std::string(), built("lib/libtest_neighbour.so")}) {
    const Child::Ending ending =
        run(under_run({"--pool"}, {built("bin/careless"), "careful", "pool", "leak"}),
            {"LD_PRELOAD=" + other, "ASAN_OPTIONS=verify_asan_link_order=0"});
    EXPECT_THAT(ending.output, AllOf(HasSubstr("1 KiB in tag 'untagged' of pool 'default'"),
                                     HasSubstr("128 MiB in tag 'untagged' of pool 'drop-in'"),
                                     HasSubstr("2 problems found")));
  }
}

TEST_F(SimulatedPreload, LivesWithAnotherLibraryThatHooksTheDriver) {
  const std::string ours = preload_library();
  const std::string theirs = built("lib/libtest_neighbour.so");
  for (const std::string& order : {concat(ours, ":", theirs), concat(theirs, ":", ours)}) {
    for (const char* route : {"linked", "dlsym"}) {
      SCOPED_TRACE(concat(order, " ", route));
      const Words steps = program({"leak", "neighbour", "pool"}, route);
      EXPECT_THAT(served(steps, {"LD_PRELOAD=" + order}),
                  HasSubstr("is last 1\npool: allocations 1 live 3145728\n"));
      EXPECT_THAT(served(steps, {"LD_PRELOAD=" + order, "PINLEDGER_PRELOAD=watch"}),
                  testing::StartsWith("the neighbour saw 3145728 bytes\nunmodified.cpp"));
    }
  }
}

TEST_F(SimulatedPreload, DoesNothingInAProcessThatNeverUsesCuda) {
  EXPECT_EQ(served(program({}, "none")), "driver 0\n");
  EXPECT_THAT(
      served({"cat", "/proc/self/maps", "/proc/self/status"}),
      AllOf(HasSubstr("libpinledger_preload"), HasSubstr("Threads:\t1\n"),
            Not(testing::ContainsRegex("libpinledger_hooks|libpinledger\\.so|libstdc|san\\."))));
  EXPECT_THAT(ledgers_.files(), IsEmpty());
}

TEST_F(SimulatedPreload, FindsItsOtherHalfThroughALinkOrSaysThatItIsMissing) {
  const TempDir folder;
  folder.link("link.so", preload_library());
  std::filesystem::copy(preload_library(), folder.path("copy.so"));
  const Words steps = program({"leak", "pool"});
  EXPECT_THAT(served(steps, {"LD_PRELOAD=" + folder.path("link.so")}), HasSubstr("live 3145728"));
  EXPECT_THAT(served(steps, {"LD_PRELOAD=" + folder.path("copy.so")}),
              AllOf(HasSubstr("nothing is served or watched in this process"),
                    HasSubstr("libpinledger_hooks.so"), HasSubstr("no pool\n")));
}

TEST_F(SimulatedPreload, RunWorksFromAFolderWithASpaceInItsName) {
  const TempDir folder;
  folder.link("my tools/lib", built("lib"));
  std::filesystem::create_directory(folder.path("my tools/bin"));
  Words command = under_run({}, program({"leak"}));
  command[0] = folder.path("my tools/bin/pinledger");
  std::filesystem::copy(built("bin/pinledger"), command[0]);
  expect_one_problem(command, "never freed 3 MiB", {"TEST_CUPTI_HELD=1"});
}

TEST_F(SimulatedPreload, SuppressionsHideJustTheStacksThatTheyName) {
  const TempDir folder;
  const std::string place = Child(program({"leak"})).read_line();
  folder.write("known", concat("\xEF\xBB\xBF# a comment\r\n\r\n  ", place, "$ \r\n", place, "0\n"));
  folder.write("all", "^main at *unmodified.cpp");
  for (const Words& mode : {Words{}, Words{"--pool"}}) {
    const Words flags = mode + Words{"--suppress", folder.path("known")};
    const Child::Ending some = run(under_run(flags, program({"leak", "leak_more"})));
    EXPECT_EQ(some.status, 9);
    EXPECT_THAT(some.output,
                AllOf(HasSubstr("never freed 64 MiB"), HasSubstr("$' covered 3 MiB in 1 block.\n"),
                      HasSubstr("0' covered nothing.\n")));
    const Words both = flags + Words{"--suppress", folder.path("all")};
    EXPECT_EQ(run(under_run(both, program({"leak", "leak_more"}))).status, 0);
  }
}

TEST_F(SimulatedPreload, ABadFileOfSuppressionsIsNamedBeforeTheProgramStarts) {
  const TempDir folder;
  folder.write("star", "# all\n*\n");
  folder.write("utf16", std::string("\xFF\xFEm\0a\0", 6));
  for (const auto& [name, words] :
       std::map<std::string, std::string>{{"missing", "No such file"},
                                          {"", "Is a directory"},
                                          {"star", "line 2 of"},
                                          {"utf16", "Save the file as UTF-8"}}) {
    const Child::Ending ending = run(under_run({"--suppress", folder.path(name)}, {"echo", "ran"}));
    EXPECT_EQ(ending.status, 1);
    EXPECT_THAT(ending.output, AllOf(HasSubstr(words), Not(HasSubstr("ran\n"))));
  }
}

}  // namespace
}  // namespace pinledger::test
