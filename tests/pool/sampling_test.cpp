// Sampled stacks, and the tag of a thread.
#include <thread>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using Sampling = AnyDriverTest;

std::uint64_t estimate_for(const ledger::Books& books, Tag tag) {
  std::uint64_t bytes = 0;
  for (const profile::Site& site : books.sites) bytes += Tag{site.tag} == tag ? site.live_bytes : 0;
  return bytes;
}

TEST_F(Sampling, OneRecordsEveryAllocationByItsStackAndZeroNone) {
  for (const std::size_t every : {0U, 1U}) {
    Pool pool({.sample_every = every});
    std::vector<Buffer> buffers(30);
    for (Buffer& buffer : std::span(buffers).first(20)) buffer = pool.allocate(100);
    for (Buffer& buffer : std::span(buffers).last(10)) buffer = pool.allocate(1_MiB);
    pool.allocate(2_MiB).release();
    pool.publish();
    const std::vector<profile::Site> sites = published().sites;
    ASSERT_EQ(sites.size(), 2 * every);
    if (every == 0) continue;
    EXPECT_EQ(sites[0].live_bytes, 10_MiB);
    EXPECT_EQ(sites[1].live_bytes, 2000);
    EXPECT_EQ(sites[1].live_blocks, 20);
    EXPECT_THAT(sites[0].stack->front().file, testing::EndsWith("bin/driver_tests"));
  }
}

TEST_F(Sampling, EstimatesAreUnbiasedForMixedSizesEvenWhenTheThreadIsHeldBack) {
  Pool pool({.backing = Backing::pageable, .sample_every = 4_KiB});
  const Tag tag = pool.tag("mixed");
  std::vector<Buffer> small(100000);
  std::vector<Buffer> large(2000);
  for (std::size_t i = 0; i < small.size(); ++i) {
    small[i] = pool.allocate(256, tag);
    if (i % 50 == 0) large[i / 50] = pool.allocate(std::size_t{256} * 50, tag);
  }
  pool.publish();
  const std::vector<profile::Site> sites = published().sites;
  ASSERT_GE(sites.size(), 2);
  // Each line has half the bytes. The margin is over five standard deviations.
  for (const profile::Site& site : std::span(sites).first(2)) {
    EXPECT_NEAR(static_cast<double>(site.live_bytes), 256e5, 0.6 * 256e5);
  }
}

TEST_F(Sampling, AThreadThatWasHeldBackIsSampledInFullOnceItSlowsDown) {
  Pool pool;
  for (int round = 0; round < 200000; ++round) pool.allocate(32_MiB).release();
  const Tag late = pool.tag("late");
  EXPECT_TRUE(eventually([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // this is the slow pace
    const Buffer buffer = pool.allocate(32_MiB, late);
    pool.publish();
    return estimate_for(published(), late) == 32_MiB;
  }));
}

TEST_F(Sampling, AQuietLineIsSampledBesideABusyOneWithBlocksOfTheSameSize) {
  Pool pool;
  const Tag quiet = pool.tag("quiet");
  EXPECT_TRUE(eventually([&] {
    for (int round = 0; round < 50000; ++round) pool.allocate(64).release();
    const Buffer buffer = pool.allocate(64, quiet);
    pool.publish();
    return estimate_for(published(), quiet) == 64;
  }));
}

std::size_t give_frame_and_step(pinledger_frame* frames, std::size_t /*most*/, void* user) {
  auto& frame = *static_cast<pinledger_frame*>(user);
  frames[0] = frame;
  ++frame.line;
  return 1;
}

TEST_F(Sampling, AnInterpretersFramesComeFirst) {
  pinledger_frame frame{"collate", "train.py", 42};
  pinledger_set_stack_source(give_frame_and_step, &frame);
  Pool pool({.sample_every = 1});
  const Buffer buffer = pool.allocate(1);
  pinledger_set_stack_source(nullptr, nullptr);
  pool.publish();
  const profile::Stack stack = *published().sites.at(0).stack;
  EXPECT_EQ(stack.at(0).file + stack.at(0).identity, "train.pycollate");
  EXPECT_EQ(stack.at(0).spot, 42);
  EXPECT_FALSE(stack.at(1).interpreted);
}

TEST_F(Sampling, StacksAndSitesPastTheirLimitsAreCountedAndTagsStayExact) {
  pinledger_frame frame{"step", "train.py", 1};
  pinledger_set_stack_source(give_frame_and_step, &frame);
  Pool pool({.sample_every = 1});
  std::vector<Buffer> buffers(16400);
  for (Buffer& buffer : buffers) buffer = pool.allocate(10);
  pinledger_set_stack_source(nullptr, nullptr);
  pool.publish();
  const ledger::Books books = published();
  EXPECT_EQ(books.tags.at(0).live_bytes, 164000);
  EXPECT_EQ(books.sites.size(), profile::kMostSites);
  EXPECT_EQ(books.pool.overflowed_stacks, 16400 - 16383);
  EXPECT_EQ(books.pool.omitted_sites, 16383 - profile::kMostSites);
}

TEST_F(Sampling, AThreadsTagGoesToItsOwnUntaggedBlocksAlone) {
  Pool pool;
  const auto tag = static_cast<std::uint32_t>(pool.tag("scope"));
  std::vector<Buffer> buffers;
  std::thread([&] {
    std::uint32_t previous = 9;
    ASSERT_EQ(pinledger_set_thread_tag(pool.handle(), tag, &previous), PINLEDGER_OK);
    EXPECT_EQ(previous, 0);
    EXPECT_EQ(pinledger_set_thread_tag(pool.handle(), 77, nullptr), PINLEDGER_UNKNOWN_TAG);
    for (const std::size_t bytes : {1_KiB, 1_KiB, 1_MiB}) buffers.push_back(pool.allocate(bytes));
    buffers.push_back(pool.allocate(5, pool.tag("own")));
  }).join();
  std::thread([&] { buffers.push_back(pool.allocate(7)); }).join();
  EXPECT_EQ(pool.tags().at(0).live_bytes, 7);
  EXPECT_EQ(pool.tags().at(1).live_bytes, 1_MiB + 2_KiB);
  EXPECT_EQ(pool.tags().at(2).live_bytes, 5);
}

}  // namespace
}  // namespace pinledger::test
