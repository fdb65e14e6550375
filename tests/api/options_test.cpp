#include "base/text.hpp"
#include "os/file.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using std::chrono::milliseconds;
using testing::StartsWith;

std::string error_for(const std::string& options) {
  return error_of([&] { std::ignore = Pool::from_string("backing=pageable," + options); });
}

TEST(Options, SizesAndTimesHaveTheUsualSpellings) {
  for (const std::string size : {"4G", "4Gi", "4GiB", "4 gib", "4096m", "4294967296", "4.0G"}) {
    EXPECT_EQ(parse_options("budget=" + size).budget, 4_GiB) << size;
  }
  EXPECT_EQ(parse_options("budget=4GB").budget, 4'000'000'000);
  EXPECT_EQ(parse_options("max_spare=Unlimited").max_spare, kUnlimited);
  EXPECT_EQ(parse_options("leak_age=500ms").leak_age, milliseconds(500));
  EXPECT_EQ(parse_options("leak_age=1.5m").leak_age, milliseconds(90'000));
  EXPECT_EQ(parse_options("leak_age=2H").leak_age, milliseconds(7'200'000));
}

TEST(Options, CaseAndSpacesDoNotMatterExceptInNames) {
  const Options options = parse_options(" Backing = HUGE_PAGES ,, name = Input Queue ,");
  EXPECT_EQ(options.backing, Backing::huge_pages);
  EXPECT_EQ(options.name, "Input Queue");
}

TEST(Options, SpacesAndSemicolonsSeparateThemToo) {
  for (const std::string text : {"name=my job budget=1M", "name=my job;budget=1M",
                                 "name = my job ; Budget = 1M;", "budget=1M\nname=my job"}) {
    const Options options = parse_options(text);
    EXPECT_EQ(options.name, "my job") << text;
    EXPECT_EQ(options.budget, 1_MiB) << text;
  }
  EXPECT_EQ(parse_options("record=runs/lr=3/budget=x").record, "runs/lr=3/budget=x");
  EXPECT_EQ(parse_options("name=sweep lr=3").name, "sweep lr=3");
}

TEST(Options, OneWithNoFieldInTheStructIsGivenAsText) {
  EXPECT_THAT(error_of([] { std::ignore = parse_options("on_busy_gpu=grow"); }),
              HasSubstr("second argument of Pool's constructor"));
  const Pool pool({.name = "mine", .backing = Backing::pageable}, "on_busy_gpu=grow,budget=8M");
  EXPECT_EQ(pool.options().name, "mine");
  EXPECT_EQ(pool.options().budget, 8_MiB);
}

TEST(Options, APoolWhoseNameIsTakenGetsTheLowestFreeNumber) {
  const Options options{.name = "twin", .backing = Backing::pageable};
  const Pool first(options);
  std::optional<Pool> second(std::in_place, options);
  const Pool third(options);
  EXPECT_EQ(third.options().name, "twin-3");
  second.reset();
  const Pool fourth(options);
  EXPECT_EQ(fourth.options().name, "twin-2");
  EXPECT_EQ(Pool(options).options().name, "twin-4");
}

TEST(Options, ABadOneIsNamed) {
  const std::initializer_list<std::pair<const char*, const char*>> cases{
      {"budgit=4G", "unknown option 'budgit'"},
      {"name=a&budget=1M", "separated by commas, not by '&'"},
      {"name=train budgte=1M", "'budgte' looks like the option budget"},
      {"name=a;bugdet=1M", "'bugdet' looks like the option budget"},
      {"budget", "'budget' has no value"},
      {"budget=", "option budget"},
      {"budget=0", "option budget"},
      {"budget=-1", "'-1' for option budget"},
      {"budget=4X", "'4X' for option budget"},
      {"budget=101%", "'101%' for option budget"},
      {"budget=99999999999T", "option budget"},
      {"leak_age=10", "'10' for option leak_age"},
      {"backing=pinned", "host_alloc, huge_pages, vmm or pageable"},
      {"device=-1", "option device"},
      {"numa=999", "no such node"},
      {"name=", "option name"},
      {"group=../x,group_budget=1G", "option group"},
      {"group=job", "group and group_budget need each other"}};
  for (const auto& [options, message] : cases) {
    EXPECT_THAT(error_for(options), AllOf(StartsWith("bad_option"), HasSubstr(message)));
  }
  EXPECT_THAT(error_for(std::string(20000, ',')), HasSubstr("longer than"));
}

TEST(Options, TheEnvironmentOverridesTheProgramAndReachesTheDefaultPool) {
  const ScopedVariable variable("PINLEDGER_OPTIONS", "budget=8M,backing=pageable");
  const Pool pool({.name = "mine", .budget = 1_GiB});
  EXPECT_EQ(pool.options().budget, 8_MiB);
  EXPECT_EQ(pool.options().name, "mine");
  pinledger_pool* handle = nullptr;
  ASSERT_EQ(pinledger_default_pool(&handle), PINLEDGER_OK);
  EXPECT_EQ(handle, default_pool().handle());
  EXPECT_EQ(default_pool().options().budget, 8_MiB);
}

TEST(Options, TheEnvironmentCanTakeAPoolOutOfItsGroup) {
  const ScopedVariable variable("PINLEDGER_OPTIONS", "group=,group_budget=,backing=pageable");
  Pool pool({.group = "job", .group_budget = 1_MiB});
  EXPECT_EQ(pool.options().group, "");
  EXPECT_TRUE(pool.allocate(8_MiB));
}

TEST(Options, AnErrorInTheEnvironmentSaysSo) {
  const ScopedVariable variable("PINLEDGER_OPTIONS", "colour=red");
  EXPECT_THAT(error_for(""), HasSubstr("PINLEDGER_OPTIONS is 'colour=red'"));
}

TEST(Options, TheManualHasTheTable) {
  const std::string manual = os::read_file(PINLEDGER_SOURCE_DIR "/docs/options.md").value();
  std::string table;
  for (const OptionInfo& row : option_table()) {
    table += concat("| `", row.key, "` | ", row.default_value, " | ", row.values, " | ",
                    row.meaning, " |\n");
  }
  EXPECT_TRUE(manual.find("|---|\n" + table + "\n") != std::string::npos) << "expected\n" << table;
}

}  // namespace
}  // namespace pinledger::test
