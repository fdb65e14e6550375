// What `pinledger run` holds against a program.
#include <gmock/gmock.h>

#include "audit/run_verdict.hpp"
#include "base/text.hpp"
#include "watch/piles.hpp"
#include "watch/pin_judge.hpp"
#include "watch/python.hpp"

namespace pinledger::watch {
namespace {

using audit::Keeper;
using ledger::WatchTag;

/// A name that ends in .py is a line of Python.
Stack stack_of(std::initializer_list<std::string> files) {
  auto stack = std::make_shared<profile::Stack>();
  for (const std::string& file : files) stack->push_back({file, "", 1, file.ends_with(".py")});
  return stack;
}

TEST(RunVerdict, MemoryIsHeldByWhoeverCalledCuda) {
  const auto keeper = [](std::initializer_list<std::string> files) {
    return audit::keeper_of(*stack_of(files));
  };
  const std::string site = "/venv/lib/python3.12/site-packages/";
  const std::string torch = site + "torch/lib/libtorch_cuda.so";
  EXPECT_EQ(keeper({"/train.py", "/lib/libcudart.so.13", torch}), Keeper::framework);
  EXPECT_EQ(keeper({site + "cupy_backends/cuda/api/runtime.so"}), Keeper::framework);
  EXPECT_EQ(keeper({site + "jax_plugins/xla_cuda13/xla_cuda_plugin.so"}), Keeper::framework);
  EXPECT_EQ(keeper({site + "numba/cuda/driver.py", "/lib/libffi.so.8", "/bin/python3.12"}),
            Keeper::framework);
  EXPECT_EQ(keeper({"/train.py", "/lib/libnccl.so.2", torch}), Keeper::library);
  EXPECT_EQ(keeper({site + "torch/nn/module.py", "/my_extension.so", torch}), Keeper::program);
  EXPECT_EQ(keeper({"/train.py", "/lib/libffi.so.8", "/bin/python3.12"}), Keeper::program);
  EXPECT_EQ(keeper({"/home/torch/app"}), Keeper::program);
  EXPECT_EQ(keeper({}), Keeper::program);
}

class PilesOfTensors : public testing::Test {
 protected:
  /// Each block takes one unit of work.
  void allocate(std::size_t count, std::size_t bytes, bool frees = false) {
    for (std::size_t index = 0; index < count; ++index) {
      now_ += WorkTime(1);
      piles_.add({++last_, bytes}, stack_, [this] { return now_; });
      if (frees) piles_.remove(last_);
    }
  }
  [[nodiscard]] std::uint64_t piled_blocks() const {
    const auto sites = piles_.find(now_);
    return sites.empty() ? 0 : sites.front().live_blocks;
  }

  Piles piles_;
  Stack stack_ = stack_of({"/train.py"});
  WorkTime now_{1000};
  Address last_ = 0;
};

TEST_F(PilesOfTensors, ASteadyLeakIsOneEvenIfItIsFreedAtTheEnd) {
  for (int step = 0; step < 100; ++step) {
    allocate(1, 4_KiB);
    allocate(3, 4_KiB, true);
  }
  for (Address begin = 1; begin <= last_; ++begin) piles_.remove(begin);
  EXPECT_EQ(piled_blocks(), 101);
}

TEST_F(PilesOfTensors, WeightsAreNoneOnceTheyHaveBeenWorkedWith) {
  allocate(300, 16_MiB);
  EXPECT_EQ(piled_blocks(), 300);
  allocate(300, 16_MiB, true);
  EXPECT_EQ(piled_blocks(), 0);
}

TEST_F(PilesOfTensors, ACacheThatGainsAFewBlocksLateIsNone) {
  allocate(40, 16_MiB);
  allocate(1000, 16_MiB, true);
  allocate(10, 16_MiB);
  EXPECT_EQ(piled_blocks(), 0);
}

TEST_F(PilesOfTensors, AShortQueueIsOneOnlyIfItsBlocksAreLarge) {
  allocate(20, 64_KiB);
  EXPECT_EQ(piled_blocks(), 0);
  stack_ = stack_of({"/other.py"});
  allocate(20, 16_MiB);
  EXPECT_EQ(piled_blocks(), 20);
}

/// The kinds and sizes of what is reported of these books.
std::vector<std::pair<std::string_view, std::uint64_t>> verdict_on(ledger::Books books) {
  const audit::Records records{{{{}, audit::Record::Fate::exited, std::move(books)}}, {}};
  std::vector<std::pair<std::string_view, std::uint64_t>> kinds;
  for (const auto& finding : audit::examine_run(records, [](auto&, auto&) { return false; })) {
    kinds.emplace_back(finding.kind, finding.bytes);
  }
  return kinds;
}

TEST(RunVerdict, AFrameworksCacheIsSetApartFromTheProgramsOwnLeak) {
  using testing::ElementsAre;
  using testing::Pair;
  const Stack torch = stack_of({"/lib/libtorch_cuda.so"});
  PinBook book;
  book.add({WatchTag::allocated, {1_MiB, 700}, nullptr, torch});
  book.count({WatchTag::freed_under_other_context, {0, 50}, nullptr, torch});
  EXPECT_THAT(verdict_on(book.books({})), ElementsAre(Pair("framework_cache", 700)));
  book.add({WatchTag::allocated, {2_MiB, 30}, nullptr, stack_of({"/app"})});
  ledger::Books books = book.books({});
  const auto both = ElementsAre(Pair("left_at_exit", 30), Pair("framework_cache", 700));
  EXPECT_THAT(verdict_on(books), both);

  // As the first release wrote them.
  books.tags.resize(static_cast<std::size_t>(WatchTag::stream_ordered));
  EXPECT_THAT(verdict_on(books), both);

  // A pool's, whose smallest site is not listed.
  books.pool.watched = 0;
  books.stats.budget_bytes = kUnlimited;
  books.tags.resize(1);
  books.sites.resize(1);
  EXPECT_THAT(verdict_on(books), ElementsAre(Pair("framework_cache", 730)));
}

TEST(RunVerdict, ALineThatPiledUpAndHasAVerdictIsReportedOnce) {
  using Stage = profile::Verdict::Stage;
  const Stack line = stack_of({"/train.py", "/lib/libtorch_cuda.so"});
  ledger::Books books =
      PinBook().books({{static_cast<std::uint32_t>(WatchTag::piled_up), 900, 0, 90, line}});
  books.leaks = {{{.stage = Stage::growing}, {0, 800, 0, 80, line}}};
  EXPECT_THAT(verdict_on(books), testing::ElementsAre(testing::Pair("piled_up", 900)));
  books.leaks[0].verdict.stage = Stage::leaking;
  EXPECT_THAT(verdict_on(books), testing::ElementsAre(testing::Pair("forgotten_free", 800)));
  books.leaks[0].site.stack = stack_of({"/other.py"});
  EXPECT_THAT(verdict_on(books), testing::SizeIs(2));
}

TEST(WatchedPins, ALineIsJudgedOverAllTheCodeThatLeadsToItAndCachesAreLeftAlone) {
  os::Clock::time_point now;
  PinJudge judge(Options().leak_age, {.now = [&] { return now; }});
  PinBook book;
  const Stack cache = stack_of({"/cache.py"});
  for (std::uint64_t second = 1; second <= 700; ++second) {
    now += std::chrono::seconds(1);
    const Stack line = stack_of({"/train.py", concat("/code", second)});
    book.create(second, {WatchTag::virtual_memory, {0, 4_KiB}, nullptr, line, judge.epoch()});
    book.map(second, second);
    if (second % 2 == 0) book.release(second);  // its mapping keeps it
    if (second <= 8)
      book.add({WatchTag::allocated, {second, 1_GiB}, nullptr, cache, judge.epoch()});
    judge.look_at(book.live_pins());
  }
  const std::vector<profile::Leak> leaks = judge.look_at(book.live_pins());
  ASSERT_THAT(leaks, testing::SizeIs(1));
  EXPECT_EQ(leaks[0].verdict.stage, profile::Verdict::Stage::leaking);
  EXPECT_EQ(leaks[0].site.stack->front().file, "/train.py");
  EXPECT_NEAR(static_cast<double>(leaks[0].site.live_blocks), 700, 35);
}

TEST(PythonLines, AreReadFromATraceback) {
  const profile::Stack lines = parse_traceback(
      "Stack (most recent call first):\n"
      "  File \"/a \"b\", line 1.py\", line 12 in load in parts\n"
      "  File \"<string>\", line ??? in <module>\n"
      "  File \", line 3 in x\n"
      "  ...\n"
      "  File \"/cut.py\", line 3 in sho");
  ASSERT_EQ(lines.size(), 2);
  EXPECT_EQ(std::tie(lines[0].file, lines[0].identity, lines[0].spot),
            std::tuple("/a \"b\", line 1.py", "load in parts", 12));
  EXPECT_EQ(std::tie(lines[1].file, lines[1].spot), std::tuple("<string>", 0));
}

}  // namespace
}  // namespace pinledger::watch
