// Pinning memory that the program already has.
#include <sys/mman.h>

#include <boost/interprocess/mapped_region.hpp>
#include <boost/interprocess/shared_memory_object.hpp>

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

TEST_F(PinnedRanges, BadRangesAreRefused) {
  Pool pool;
  const PinnedRange range = pool.pin(at(0), 1_MiB);
  const Buffer buffer = pool.allocate(1_MiB);
  ::mprotect(at(8_MiB), 1_MiB, PROT_READ);
  const auto pin_error = [&](void* begin) {
    return error_of([&] { pool.pin(begin, 1_MiB).unpin(); });
  };
  EXPECT_THAT(pin_error(at(1_MiB - 1)), HasSubstr("pinned already"));
  EXPECT_THAT(pin_error(buffer.data()), HasSubstr("pinned already"));
  EXPECT_THAT(pin_error(at(8_MiB)), HasSubstr("not all mapped for writing"));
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
