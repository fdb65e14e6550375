// Pinning memory that the program already has.
#include <fcntl.h>
#include <sys/mman.h>

#include <boost/interprocess/mapped_region.hpp>
#include <boost/interprocess/shared_memory_object.hpp>
#include <map>
#include <random>
#include <set>

#include "audit/survey.hpp"
#include "base/text.hpp"
#include "os/memory.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

namespace ipc = boost::interprocess;
using testing::StartsWith;

class PinnedRanges : public AnyDriverTest {
 protected:
  ~PinnedRanges() override { os::unmap_guarded(memory_); }
  [[nodiscard]] char* at(std::size_t offset) const {
    return static_cast<char*>(memory_.pointer()) + offset;
  }

  Range memory_ = os::map_guarded(32_MiB, os::Pages::small_shared);
};

TEST_F(PinnedRanges, AreOnTheBooksUnderTheirTagUntilTheyEnd) {
  select_gpu(0);
  Pool pool;
  std::memset(at(100), 'm', 8_MiB);
  {
    const PinnedRange range = pool.pin(at(100), 8_MiB, pool.tag("dataset"));
    EXPECT_EQ(pool.tags().at(1).live_bytes, 8_MiB);
    EXPECT_EQ(pool.stats().reserved_bytes, 8_MiB + os::page_size());
    EXPECT_TRUE(books_balance(pool));
    const OwnStream stream;
    const DeviceMemory device(8_MiB);
    device.copy_from(range.data(), stream);
    EXPECT_TRUE(device.is_filled_with('m', stream));
    EXPECT_EQ(cuda().cuMemHostRegister(at(100), 8_MiB, driver::kPortableAndMapped),
              driver::kAlreadyRegistered);
  }
  EXPECT_EQ(pool.stats().reserved_bytes, 0);
  EXPECT_TRUE(pool.audit().agrees());
  EXPECT_EQ(*at(100), 'm') << "the memory is still the program's";
}

TEST_F(PinnedRanges, ShareTheBudgetWithBlocks) {
  Pool pool({.budget = 40_MiB});
  Buffer buffer = pool.allocate(16_MiB);
  const auto pin_all = [&] { pool.pin(at(0), 32_MiB).unpin(); };
  EXPECT_THAT(error_of(pin_all), StartsWith("over_budget"));
  buffer.release();
  EXPECT_EQ(error_of(pin_all), "no error");
}

TEST_F(PinnedRanges, NeighboursShareAPageAndEitherIsUnpinnedFirst) {
  select_gpu(0);
  const std::size_t page = os::page_size();
  const std::size_t bytes = page + page / 2;
  const OwnStream stream;
  const DeviceMemory device(bytes);
  std::memset(at(0), 'n', 2 * bytes);
  for (const std::size_t first : {0U, 1U}) {
    Pool pool({.budget = 3 * page});
    std::array ranges{pool.pin(at(0), bytes), pool.pin(at(bytes), bytes)};
    EXPECT_EQ(pool.stats().reserved_bytes, 3 * page);
    EXPECT_TRUE(books_balance(pool));
    ranges.at(first).unpin();
    EXPECT_EQ(pool.stats().reserved_bytes, 2 * page);
    EXPECT_THAT(error_of([&] { pool.pin(at(8 * page), 2 * page).unpin(); }),
                StartsWith("over_budget"));
    void* const other = ranges.at(1 - first).data();
    device.copy_from(other, stream);
    EXPECT_TRUE(device.is_filled_with('n', stream));
    EXPECT_EQ(cuda().cuMemHostRegister(other, bytes, driver::kPortableAndMapped),
              driver::kAlreadyRegistered);
    ranges.at(1 - first).unpin();
    EXPECT_EQ(pool.stats().reserved_bytes, 0);
    EXPECT_EQ(error_of([&] { pool.pin(at(0), 3 * page).unpin(); }), "no error");
  }
}

TEST_F(PinnedRanges, ANeighbourThatKeepsALargeRangePinnedIsNoFaultOfTheDrivers) {
  const TempDir procfs;
  if (stand_in() != nullptr) {
    procfs.link("self", "/proc/self");
    procfs.write("vmstat", "nr_foll_pin_acquired 0\nnr_foll_pin_released 0\n");
    system_.procfs = procfs.path();
    stand_in()->settings().vmstat_path = procfs.path("vmstat");
    stand_in()->settings().keep = test_driver::Keep::everything;
  }
  Pool pool = pool_on_system({.budget = 32_MiB});
  PinnedRange first = pool.pin(at(0), 8_MiB + 100);
  PinnedRange second = pool.pin(at(8_MiB + 100), 8_MiB);
  first.unpin();
  second.unpin();
  EXPECT_EQ(pool.stats().unreleased_bytes, 0);
  if (stand_in() == nullptr) return;
  EXPECT_EQ(pool.stats().unchecked_unpins, 2);
  pool.pin(at(24_MiB), 8_MiB).unpin();
  EXPECT_EQ(pool.stats().unreleased_bytes, 8_MiB) << "whole pages have no such excuse";
  stand_in()->settings().vmstat_path.clear();
}

TEST_F(PinnedRanges, AnyOrderOfSmallNeighboursCountsEachPageOnce) {
  const std::size_t page = os::page_size();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed,cert-msc32-c,cert-msc51-cpp)
  std::vector<std::size_t> edges{0};
  while (edges.size() <= 24)
    edges.push_back(edges.back() + 1 + random() % (page >> random() % 4) * 2);
  const std::size_t all_pages = round_up(edges.back(), page);
  Pool pool({.budget = all_pages});
  std::map<std::size_t, PinnedRange> pinned;
  for (int step = 0; step < 300; ++step) {
    const std::size_t index = random() % (edges.size() - 1);
    if (pinned.erase(index) == 0) {
      pinned[index] = pool.pin(at(edges[index]), edges[index + 1] - edges[index]);
    }
    std::set<std::size_t> pages;
    for (const auto& [held, range] : pinned) {
      for (auto at = edges[held] / page; at * page < edges[held + 1]; ++at) pages.insert(at);
    }
    ASSERT_EQ(pool.stats().reserved_bytes, pages.size() * page) << "at step " << step;
  }
  EXPECT_TRUE(books_balance(pool));
  pinned.clear();
  EXPECT_EQ(error_of([&] { pool.pin(at(0), all_pages).unpin(); }), "no error");
}

TEST_F(PinnedRanges, AReadOnlyFileReachesTheGpu) {
  select_gpu(0);
  const TempDir folder;
  folder.write("weights", std::string(4_MiB, 'w'));
  const os::File file = os::File::open(folder.path("weights"), O_RDONLY);
  ASSERT_EQ(::mmap(at(0), 4_MiB, PROT_READ, MAP_SHARED | MAP_FIXED, file.descriptor(), 0), at(0));
  Pool pool;
  const PinnedRange range = pool.pin(at(0), 4_MiB);
  const OwnStream stream;
  const DeviceMemory device(4_MiB);
  device.copy_from(range.data(), stream);
  EXPECT_TRUE(device.is_filled_with('w', stream));
  EXPECT_TRUE(books_balance(pool));
}

TEST_F(PinnedRanges, UntouchedPagesAreMadeBeforeTheDriverIsCalledAndContentsStay) {
  for (const os::Pages kind : {os::Pages::small_private, os::Pages::small_shared}) {
    const Range memory = os::map_guarded(24_MiB, kind);
    const std::span bytes(static_cast<char*>(memory.pointer()), memory.bytes);
    bytes[2_MiB] = 'k';
    Pool().pin(&bytes[100], 20_MiB).unpin();
    EXPECT_EQ(bytes[2_MiB], 'k');
    os::unmap_guarded(memory);
  }
  if (stand_in() != nullptr) {
    EXPECT_EQ(stand_in()->counts().pages_made_in_registration, 0);
  }
}

TEST_F(PinnedRanges, BadRangesAreRefused) {
  Pool pool;
  const PinnedRange range = pool.pin(at(0), 1_MiB);
  const Buffer buffer = pool.allocate(1_MiB);
  ::mprotect(at(8_MiB), 1_MiB, PROT_NONE);
  ::mprotect(at(16_MiB), 512_KiB, PROT_READ);
  const auto pin_error = [&](void* begin) {
    return error_of([&] { pool.pin(begin, 1_MiB).unpin(); });
  };
  EXPECT_THAT(pin_error(at(1_MiB - 1)), HasSubstr("pinned already"));
  EXPECT_THAT(pin_error(buffer.data()), HasSubstr("pinned already"));
  EXPECT_THAT(pin_error(at(8_MiB)), HasSubstr("not all mapped for reading"));
  EXPECT_THAT(pin_error(at(16_MiB)), HasSubstr("partly read-only"));
  EXPECT_THAT(pin_error(nullptr), StartsWith("invalid_argument"));
  EXPECT_EQ(pinledger_unpin(pool.handle(), at(1)), PINLEDGER_FOREIGN_POINTER);
  EXPECT_EQ(pool.stats().live_bytes, 2_MiB);
}

TEST_F(PinnedRanges, ARegionThatSeveralProcessesPinCountsOnceOnTheNode) {
  const std::string name = concat("pinledger-test-", ::getpid());
  ipc::shared_memory_object object(ipc::create_only, name.c_str(), ipc::read_write);
  object.truncate(16_MiB);
  const std::array ranks{Child({built("bin/puppet")}), Child({built("bin/puppet")})};
  for (const Child& rank : ranks) {
    EXPECT_EQ(rank.ask("pool"), "ok");
    EXPECT_EQ(rank.ask("pin /dev/shm/" + name), "ok");
  }
  ipc::shared_memory_object::remove(name.c_str());
  const ipc::mapped_region region(object, ipc::read_write);
  Pool pool;
  const PinnedRange range = pool.pin(region.get_address(), region.get_size());

  audit::Survey survey = audit::take_survey({}, {});
  for (audit::Process& process : survey.processes) {
    std::erase_if(process.ledgers,
                  [&](const auto& found) { return !found.path.starts_with(ledgers_.path()); });
  }
  std::erase_if(survey.processes, [](const auto& process) { return process.ledgers.empty(); });
  ASSERT_EQ(survey.processes.size(), 3);
  for (const audit::Process& process : survey.processes) {
    EXPECT_EQ(process.ledgers.at(0).books.stats.reserved_bytes, 16_MiB);
  }
  EXPECT_EQ(audit::distinct_reserved_bytes(survey), 16_MiB);
}

bool is_registered_with_the_driver(void* begin) {
  const Result result = cuda().cuMemHostRegister(begin, 1, driver::kPortableAndMapped);
  if (result == driver::kSuccess) must(cuda().cuMemHostUnregister(begin));
  return result == driver::kAlreadyRegistered;
}

void reset_gpu() {
  must(cuda().cuDevicePrimaryCtxReset(0));
  select_gpu(0);
}

TEST_F(PinnedRanges, AnUnpinAfterAResetEndsThePinThatIsInForce) {
  select_gpu(0);
  Pool pool;
  ASSERT_EQ(pinledger_pin(pool.handle(), at(0), 8_MiB, 0), PINLEDGER_OK);
  reset_gpu();
  ASSERT_EQ(pinledger_pin(pool.handle(), at(0), 8_MiB, 0), PINLEDGER_OK);
  EXPECT_EQ(pinledger_unpin(pool.handle(), at(0)), PINLEDGER_OK);
  EXPECT_FALSE(is_registered_with_the_driver(at(0)));
  EXPECT_EQ(pool.stats().reserved_bytes, 0);
  EXPECT_EQ(pinledger_unpin(pool.handle(), at(0)), PINLEDGER_OK) << "the pin that was lost";
  EXPECT_EQ(pinledger_unpin(pool.handle(), at(0)), PINLEDGER_FOREIGN_POINTER);
}

TEST_F(PinnedRanges, TheEndOfOneThatWasLostLeavesALaterPinOfItsMemoryAlone) {
  select_gpu(0);
  Pool pool;
  PinnedRange range = pool.pin(at(0), 8_MiB);
  reset_gpu();
  range = pool.pin(at(0), 8_MiB);
  EXPECT_TRUE(is_registered_with_the_driver(at(0)));
  EXPECT_EQ(pool.stats().live_bytes, 8_MiB);
  range.unpin();
  EXPECT_FALSE(is_registered_with_the_driver(at(0)));
}

TEST_F(PinnedRanges, OneThatOtherCodeUnregisteredIsNoLeak) {
  select_gpu(0);
  Pool pool;
  for (const bool registered_again : {false, true}) {
    PinnedRange range = pool.pin(at(0), 8_MiB);
    must(cuda().cuMemHostUnregister(at(0)));
    if (registered_again) must(cuda().cuMemHostRegister(at(0), 8_MiB, driver::kPortableAndMapped));
    range.unpin();
    EXPECT_EQ(is_registered_with_the_driver(at(0)), registered_again) << "that pin is not ours";
    EXPECT_EQ(pool.stats().unreleased_bytes, 0);
    pool.allocate(16_MiB).release();
    EXPECT_EQ(pool.trim(), 16_MiB);
  }
  must(cuda().cuMemHostUnregister(at(0)));
}

TEST_F(PinnedRanges, ThousandsAreOnTheBooksAndEndInAnyOrder) {
  constexpr std::size_t kRanges = 2000;
  Pool pool({.backing = Backing::pageable});
  std::vector<PinnedRange> ranges(kRanges);
  const std::size_t stride = os::page_size();
  if (kRanges * stride > 32_MiB) GTEST_SKIP() << "the pages are too large";
  for (std::size_t index = 0; index < kRanges; ++index) {
    ranges[index * 7 % kRanges] = pool.pin(at(index * stride), 100);
  }
  EXPECT_EQ(published().stats.reserved_bytes, kRanges * stride) << "totals are never late";
  pool.publish();
  EXPECT_EQ(published().slabs.size(), kRanges);
  ranges.clear();
  EXPECT_EQ(published().stats.reserved_bytes, 0);
}

}  // namespace
}  // namespace pinledger::test
