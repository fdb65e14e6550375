// Regions: large ranges that are pinned in one piece or in parts, and may be shared by name.
#include <sys/wait.h>

#include <csignal>
#include <future>

#include "backing/region_pin.hpp"
#include "base/text.hpp"
#include "os/memory.hpp"
#include "os/memory_file.hpp"
#include "pool/core.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using testing::StartsWith;
using Regions = AnyDriverTest;
using SimulatedRegions = SimulatedTest;

std::string region_error(Pool& pool, std::size_t bytes, const std::string& options = "") {
  return error_of([&] { Region(pool, bytes, {}, options).wait(); });
}

/// Mapped or open.
std::size_t region_files() {
  std::size_t count = 0;
  const os::Mappings mappings = os::Procfs("/proc").mappings(os::kSelf).value();
  for (const os::Mapping& mapping : mappings) {
    count += os::is_memory_file_named(mapping.path, os::kRegionFileName) ? 1U : 0U;
  }
  const auto names = os::list_directory("/proc/self/fd").value();
  for (const std::string& name : names) {
    const std::string target = os::read_link("/proc/self/fd/" + name).value_or("");
    count += os::is_memory_file_named(target, os::kRegionFileName) ? 1U : 0U;
  }
  return count;
}

bool is_registered(void* address) {
  driver::Id id = 0;
  return cuda().cuPointerGetAttribute(&id, driver::kPointerBufferId, address_of(address)) ==
         driver::kSuccess;
}

TEST_F(Regions, AreOnTheBooksAndAnyCopyWithinOneWorks) {
  select_gpu(0);
  constexpr std::size_t kBytes = 70_MiB + 5;
  const OwnStream stream;
  const DeviceMemory device(kBytes);
  for (const Fork fork : {Fork::hide, Fork::share}) {
    Pool pool({.fork = fork});
    Region region(pool, kBytes, pool.tag("kv-cache"));
    EXPECT_EQ(region.progress(), 1);
    EXPECT_EQ(address_of(region.data()) % 2_MiB, 0);
    EXPECT_EQ(region.as<char>().back(), 0);
    EXPECT_EQ(pool.tags().at(1).live_bytes, kBytes);
    EXPECT_TRUE(books_balance(pool));
    std::memset(region.data(), 'r', kBytes);
    device.copy_from(region.data(), stream);
    EXPECT_TRUE(device.is_filled_with('r', stream));

    Child child([&] {
      const bool has_it = os::bytes_in_memory({address_of(region.data()), 2_MiB}) > 0;
      const int seen = has_it ? *static_cast<char*>(region.data()) : 0;
      region.release();
      return seen;
    });
    EXPECT_EQ(child.finish().status, fork == Fork::share ? 'r' : 0);
    region.release();
    EXPECT_EQ(pool.stats().reserved_bytes, 0);
    EXPECT_TRUE(pool.audit().agrees());
    EXPECT_EQ(region_files(), 0);
  }
}

TEST_F(Regions, WithAStrideEachElementCanBeCopiedThoughPartsSharePages) {
  select_gpu(0);
  constexpr std::size_t kStride = 25'000'001;
  Pool pool;
  Region region(pool, 5 * kStride, {}, concat("background=yes,stride=", kStride));
  const std::span<char> bytes = region.as<char>();
  std::memset(bytes.data(), 's', bytes.size());
  const OwnStream stream;
  const DeviceMemory device(kStride);
  for (std::size_t at = 0; at < bytes.size(); at += kStride) {
    EXPECT_TRUE(is_registered(&bytes[at]) && is_registered(&bytes[at + kStride - 1]));
    device.copy_from(&bytes[at], stream);
    EXPECT_TRUE(device.is_filled_with('s', stream));
  }
  EXPECT_TRUE(books_balance(pool));
  if (stand_in() != nullptr) {
    EXPECT_EQ(stand_in()->counts().pins, 3);
  }
  region.release();
  for (std::size_t at = 0; at < bytes.size(); at += kStride) {
    EXPECT_FALSE(is_registered(bytes.data() + at));
  }
  EXPECT_TRUE(pool.audit().agrees());
}

TEST_F(Regions, InTheBackgroundTheCallerGoesOnAndSeesProgress) {
  Pool pool;
  pool.reserve(2_MiB);  // so that it has its owner
  std::optional<driver::DriverTurn> turn(driver::api());
  Region region(pool, 8_MiB, {}, "background=yes");
  EXPECT_TRUE(eventually([&] { return region.progress() == 0.5; })) << "filled, but not registered";
  EXPECT_FALSE(region.wait_for({}));
  EXPECT_EQ(region.data(), nullptr);
  turn.reset();
  region.wait();
  region.cancel();
  EXPECT_TRUE(region.wait_for({})) << "a late cancel changes nothing";
  EXPECT_EQ(pool.stats().live_bytes, 8_MiB);
}

TEST_F(Regions, ACancelledRegionSaysSoAndHasNoMemory) {
  Pool pool({.fork = Fork::share, .budget = 12_MiB});
  Buffer in_the_way = pool.allocate(8_MiB);
  std::promise<Region*> made;
  pool.on_pressure([&](std::size_t /*bytes*/) {
    made.get_future().get()->cancel();
    in_the_way.release();
  });
  Region region(pool, 8_MiB, {}, "background=yes");
  made.set_value(&region);
  EXPECT_THAT(error_of([&] { region.wait(); }), StartsWith("cancelled"));
  EXPECT_EQ(region.data(), nullptr);
  EXPECT_EQ(region_files(), 0);
  EXPECT_EQ(pool.stats().failures, 0);
  EXPECT_EQ(region_error(pool, 12_MiB), "no error");
}

TEST_F(Regions, ACancelBetweenTwoPartsUnregistersTheFirst) {
  select_gpu(0);
  Pool pool({.budget = 80_MiB});
  auto& core = *reinterpret_cast<detail::Core*>(pool.handle());
  const heap::Stamp stamp = core.prepare_for_region(80_MiB, 0);
  const backing::RegionMemory memory({.bytes = 80_MiB, .shared_name = {}}, {});
  std::atomic<double> progress{0};
  const auto has_a_part = [&] { return is_registered(memory.range().pointer()); };
  EXPECT_THAT(error_of([&] {
                core.pin_region({memory, 40_MiB, has_a_part, progress}, stamp);
              }),
              StartsWith("cancelled"));
  EXPECT_FALSE(has_a_part());
  EXPECT_EQ(region_error(pool, 80_MiB), "no error") << "the budget has come back";
}

TEST_F(SimulatedRegions, ARefusalHalfwayLeavesNothingBehind) {
  settings().most_pinned_bytes = 50_MiB;
  Pool pool({.fork = Fork::share, .budget = 80_MiB});
  for (const std::string when : {"no", "yes"}) {
    EXPECT_THAT(region_error(pool, 80_MiB, "stride=40M,name=a,background=" + when),
                StartsWith("pin_refused"));
    EXPECT_GT(counts().pins, 0);
    EXPECT_EQ(counts().pinned_bytes, 0);
    EXPECT_EQ(region_files(), 0);
  }
  EXPECT_EQ(region_error(pool, 40_MiB, "name=a"), "no error") << "the name is free too";
}

TEST_F(SimulatedRegions, TheOwnerIsTheCallersGpuAndAResetIsSurvived) {
  select_gpu(2);
  Pool pool;
  Region region(pool, 8_MiB, {}, "background=yes");
  region.as<char>().back() = 'k';
  EXPECT_EQ(published().pool.device, 2);
  must(cuda().cuDevicePrimaryCtxReset(2));
  EXPECT_EQ(region.as<char>().back(), 'k');
  region.release();
  EXPECT_EQ(pool.stats().reserved_bytes, 0);
  EXPECT_EQ(counts().pinned_bytes, 0);
}

TEST_F(SimulatedRegions, APoolMayEndBeforeOrDuringThePin) {
  for (int round = 0; round < 8; ++round) {
    auto pool = std::make_unique<Pool>();
    Region region(*pool, 8_MiB, {}, "background=yes");
    if (round == 0) region.wait();
    pool.reset();
    EXPECT_THAT(error_of([&] { region.as<char>().back() = 1; }),
                testing::AnyOf("no error", StartsWith("cancelled")));
    region.release();
    EXPECT_EQ(counts().pinned_bytes, 0);
  }
}

TEST_F(Regions, ANameLastsAsLongAsAnyHolderAndEndsEvenBySigkill) {
  Pool pool;
  const std::string make = concat("region ", 8_MiB, " name=kv");
  const auto kill = [](Child& rank) {
    rank.signal(SIGKILL);
    rank.finish();
  };
  std::array ranks{Child({built("bin/puppet")}), Child({built("bin/puppet")})};
  for (const Child& rank : ranks) ASSERT_EQ(rank.ask("pool"), "ok");
  for (const Child& rank : ranks) rank.send(make);  // they race to found it
  for (const Child& rank : ranks) ASSERT_EQ(rank.read_line(), "ok");
  EXPECT_EQ(ranks[0].ask("poke a"), "ok");
  EXPECT_THAT(region_error(pool, 9_MiB, "name=kv"), HasSubstr("region of 8388608 bytes, not"));
  kill(ranks[0]);
  EXPECT_EQ(Region(pool, 8_MiB, {}, "name=kv").as<char>().back(), 'a');
  EXPECT_EQ(Region(pool, 8_MiB, {}, "name=other").as<char>().back(), 0);
  {
    const Region own(pool, 8_MiB, {}, "name=kv");
    EXPECT_EQ(ranks[1].ask("poke b"), "ok");
    EXPECT_EQ(own.as<char>().back(), 'b');
  }
  kill(ranks[1]);
  EXPECT_EQ(Region(pool, 9_MiB, {}, "name=kv").as<char>().back(), 0);
}

TEST_F(Regions, AForkedChildDoesNotKeepANameAndAStoppedHolderIsNamed) {
  Pool pool({.wait_timeout = {}});
  Region region(pool, 2_MiB, {}, "name=kv");
  const Child child([] {
    std::puts("forked");
    static_cast<void>(std::fflush(stdout));
    wait_for_end_of_input();
    return 0;
  });
  while (child.read_line() != "forked") {
  }
  region.release();

  const Child rank({built("bin/puppet")});
  ASSERT_EQ(rank.ask("pool"), "ok");
  ASSERT_EQ(rank.ask(concat("region ", 4_MiB, " name=kv")), "ok");
  rank.signal(SIGSTOP);
  siginfo_t stop{};
  ASSERT_EQ(::waitid(P_PID, static_cast<id_t>(rank.pid()), &stop, WSTOPPED), 0);
  EXPECT_THAT(region_error(pool, 4_MiB, "name=kv"), HasSubstr("Is it stopped?"));
}

TEST_F(Regions, HugetlbPagesAreUsedIfTheNodeHasThem) {
  select_gpu(0);
  const auto figure = [](const char* key) {
    return os::find_figure(os::Procfs("/proc").read("meminfo").value(), key).value_or(0);
  };
  Pool pool;
  const Region preferring(pool, 3_MiB, {}, "hugetlb=prefer");
  const bool has_them = own_status("HugetlbPages") > 0;
  EXPECT_EQ(preferring.size(), 3_MiB);
  EXPECT_TRUE(is_registered(preferring.data()));
  EXPECT_TRUE(books_balance(pool));
  if (has_them) {
    EXPECT_EQ(pool.stats().reserved_bytes, round_up(3_MiB, figure("Hugepagesize")));
  } else {
    EXPECT_THAT(region_error(pool, 3_MiB, "hugetlb=require"),
                AllOf(StartsWith("out_of_memory"), HasSubstr("vm.nr_hugepages")));
  }
}

TEST_F(Regions, BadInputIsNamedAtOnce) {
  Pool pool({.budget = 16_MiB});
  const auto refusal = [&](std::size_t bytes, const std::string& options) {
    return error_of([&] { Region(pool, bytes, {}, "background=yes," + options).release(); });
  };
  EXPECT_THAT(refusal(0, ""), HasSubstr("0 bytes"));
  EXPECT_THAT(refusal(SIZE_MAX, ""), StartsWith("size_overflow"));
  EXPECT_THAT(refusal(700_GiB, ""), StartsWith("over_budget"));
  for (const char* bad : {"stride=0", "stride=5%", "stride=-1", "name=", "name=a stride=1",
                          "hugetlb=yes", "background", "size=1"}) {
    EXPECT_THAT(refusal(1_MiB, bad), StartsWith("bad_option")) << bad;
  }
  EXPECT_THAT(refusal(1_MiB, "name=" + std::string(65, 'n')), HasSubstr("1 to 64 bytes"));
  EXPECT_THAT(error_of([] { Region().wait(); }), StartsWith("invalid_argument"));
  EXPECT_EQ(region_error(pool, 1, "stride=1,name=" + std::string(64, 'n')), "no error");
}

}  // namespace
}  // namespace pinledger::test
