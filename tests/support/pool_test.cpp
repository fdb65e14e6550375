#include "support/pool_test.hpp"

#include <sys/prctl.h>

#include "api/options.hpp"
#include "api/registry.hpp"
#include "ledger/reader.hpp"
#include "os/procfs.hpp"
#include "pool/core.hpp"

namespace pinledger::test {

void AnyDriverTest::SetUp() {
  if (stand_in() != nullptr) stand_in()->restart();
  if (gpu_count() == 0) GTEST_SKIP() << "there is no GPU";
}

void SimulatedTest::SetUp() {
  if (stand_in() == nullptr) GTEST_SKIP() << "the stand-in driver is not on LD_LIBRARY_PATH";
  AnyDriverTest::SetUp();
}

ledger::Books AnyDriverTest::published() const {
  const auto paths = ledger::list_files(ledgers_.path()).value();
  EXPECT_EQ(paths.size(), 1);
  return std::get<ledger::Reader>(ledger::Reader::open(paths.at(0))).read().value();
}

Pool AnyDriverTest::open_on_system(const pinledger::Settings& settings) {
  system_.now = [clock = clock_] {
    std::array<char, 16> name{};
    ::prctl(PR_GET_NAME, name.data());
    const std::string_view thread = name.data();
    if (thread == "pinledger-chore") ++clock->chore_reads;
    if (!thread.starts_with("pinledger-")) ++clock->program_reads;
    return os::Clock::time_point(std::chrono::milliseconds(clock->milliseconds));
  };
  return detail::Core::wrap(detail::open_pool(settings, system_));
}

Pool AnyDriverTest::pool_on_system(const Options& options) { return open_on_system({options}); }

Pool AnyDriverTest::pool_on_system_from(std::string_view options) {
  return open_on_system(detail::parse_settings(options));
}

void AnyDriverTest::wait_for_chores() const {
  constexpr std::uint64_t kMostReadsInARound = 2;
  const std::uint64_t before = clock_reads_of_the_chores();
  ASSERT_TRUE(
      eventually([&] { return clock_reads_of_the_chores() > before + 2 * kMostReadsInARound; }));
}

std::string error_of(const std::function<void()>& call) {
  try {
    call();
    return "no error";
  } catch (const Error& error) {
    return std::string(pinledger_status_name(error.status())) + ": " + error.what();
  }
}

std::string allocation_error(Pool& pool, std::size_t bytes, Tag tag) {
  return error_of([&] { pool.allocate(bytes, tag).release(); });
}

testing::AssertionResult books_balance(const Pool& pool) {
  const Stats stats = pool.stats();
  const Audit audit = pool.audit();
  std::uint64_t tagged = 0;
  for (const TagStats& tag : pool.tags()) tagged += tag.live_bytes;
  const std::uint64_t states =
      stats.live_bytes + stats.padding_bytes + stats.pending_bytes + stats.free_bytes;
  if (states == stats.reserved_bytes && tagged == stats.live_bytes &&
      audit.resident_bytes == stats.reserved_bytes) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "reserved " << stats.reserved_bytes << ", states " << states << ", resident "
         << testing::PrintToString(audit.resident_bytes) << "; live " << stats.live_bytes
         << ", by tag " << tagged;
}

std::uint64_t own_status(const char* key) {
  return os::find_figure(os::Procfs("/proc").read(os::kSelf, "status").value(), key).value();
}

}  // namespace pinledger::test
