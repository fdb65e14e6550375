// The fixtures of the tests that need a driver.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cstring>
#include <functional>

#include "base/settings.hpp"
#include "ledger/books.hpp"
#include "os/system.hpp"
#include "pinledger/pinledger.hpp"
#include "support/child.hpp"
#include "support/cuda.hpp"
#include "support/process_state.hpp"
#include "support/temp_dir.hpp"

namespace pinledger::test {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Runs on the stand-in and on a real GPU, and is skipped where there is neither.
class AnyDriverTest : public testing::Test {
 protected:
  void SetUp() override;

  /// The only ledger in `ledgers_`.
  [[nodiscard]] ledger::Books published() const;
  /// A pool that reads `system_`, whose clock runs with pass().
  [[nodiscard]] Pool pool_on_system(const Options& options);
  void pass(std::chrono::milliseconds time) { clock_->milliseconds += time.count(); }
  /// The same, with options as text.
  [[nodiscard]] Pool pool_on_system_from(std::string_view options);

  /// How often such a pool has read its clock. A thread that waits for pending blocks does so again
  /// and again, and the thread of the background chores a few times in each round.
  [[nodiscard]] std::uint64_t clock_reads_of_the_program() const { return clock_->program_reads; }
  [[nodiscard]] std::uint64_t clock_reads_of_the_chores() const { return clock_->chore_reads; }
  /// Returns when a whole round of chores has run. That takes a pool with `release_after`.
  void wait_for_chores() const;

  TempDir ledgers_;
  ScopedVariable ledger_folder_{"PINLEDGER_DIR", ledgers_.path()};
  CapturedLog log_;
  os::System system_;

 private:
  struct Clock {
    std::atomic<std::int64_t> milliseconds{0};
    std::atomic<std::uint64_t> program_reads{0};
    std::atomic<std::uint64_t> chore_reads{0};
  };
  Pool open_on_system(const pinledger::Settings& settings);

  std::shared_ptr<Clock> clock_ = std::make_shared<Clock>();
};

/// Needs the stand-in. Such a suite has "Simulated" in its name, which keeps it from the GPU run.
class SimulatedTest : public AnyDriverTest {
 protected:
  void SetUp() override;
  static test_driver::Settings& settings() { return stand_in()->settings(); }
  static test_driver::Counts counts() { return stand_in()->counts(); }
};

/// The same test for each backing that pins.
class EachBackingTest : public AnyDriverTest, public testing::WithParamInterface<Backing> {};

#define PINLEDGER_FOR_EACH_BACKING(Suite)                                                          \
  INSTANTIATE_TEST_SUITE_P(                                                                        \
      Each, Suite,                                                                                 \
      testing::Values(Backing::host_alloc, Backing::huge_pages, Backing::vmm, Backing::automatic), \
      [](const auto& test) { return std::string(name_of(test.param)); })

/// "status: message" of the Error that `call` throws, or "no error".
std::string error_of(const std::function<void()>& call);
std::string allocation_error(Pool& pool, std::size_t bytes, Tag tag = Tag::untagged);

/// The states add up, the tags add up, and the kernel holds just what is reserved.
testing::AssertionResult books_balance(const Pool& pool);

inline void fill(const Buffer& buffer, char value) {
  std::memset(buffer.data(), value, buffer.size());
}

/// A figure of /proc/self/status, in bytes.
std::uint64_t own_status(const char* key);

}  // namespace pinledger::test

namespace pinledger {
// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name
inline void PrintTo(Backing backing, std::ostream* out) { *out << name_of(backing); }
}  // namespace pinledger
