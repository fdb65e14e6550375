#include <link.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "base/text.hpp"
#include "os/memory.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using Forks = AnyDriverTest;
using ForksOn = EachBackingTest;
PINLEDGER_FOR_EACH_BACKING(ForksOn);

bool is_mapped(const Buffer& buffer) {
  return os::bytes_in_memory(os::whole_pages({address_of(buffer.data()), 1})) > 0;
}

int stay() {
  wait_for_end_of_input();
  return 0;
}

TEST_P(ForksOn, SlabsStayOutOfChildrenSoTrimReleasesThem) {
  Pool pool({.backing = GetParam()});
  Buffer buffer = pool.allocate(32_MiB);
  ASSERT_TRUE(is_mapped(buffer));
  Child child([&] { return is_mapped(buffer) ? 1 : stay(); });
  buffer.release();
  EXPECT_EQ(pool.trim(), 32_MiB);
  EXPECT_TRUE(pool.audit().agrees());
  EXPECT_EQ(child.finish().status, 0);
}

TEST_P(ForksOn, AForkBesideBusyThreadsHarmsNeitherSide) {
  Pool pool({.backing = GetParam()});
  Buffer held = pool.allocate(1_MiB, pool.tag("held"));
  fill(held, 'p');
  std::vector<std::jthread> threads(3);
  for (auto& thread : threads) {
    thread = std::jthread([&](const std::stop_token& stop) {
      for (std::size_t step = 0; !stop.stop_requested(); ++step) {
        pool.allocate(std::size_t{256} << step % 12).release();
      }
    });
  }
  EXPECT_TRUE(eventually([&] { return pool.stats().allocations > 10000; }));
  for (int round = 0; round < 10; ++round) {
    Child child([&] {
      const bool copied = is_mapped(held);
      held.release();
      return !copied && allocation_error(pool, 1_KiB).starts_with("forked") ? 0 : 1;
    });
    EXPECT_EQ(child.finish().status, 0);
  }
  threads.clear();
  pool.publish();
  EXPECT_EQ(published().tags.at(1).live_bytes, 1_MiB);
  EXPECT_EQ(held.as<char>().back(), 'p');
  EXPECT_TRUE(books_balance(pool));
}

TEST_F(Forks, AChildMakesItsOwnPoolAndLeavesTheParentsLedgerAlone) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "the sanitizers can't start a thread after a fork beside other threads";
#endif
  auto pool = std::make_unique<Pool>(Options{.name = "parent"});
  const Buffer held = pool->allocate(1_MiB);
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      pool->allocate(8_MiB).release();
      pool->trim();
    }
  });
  for (int round = 0; round < 20; ++round) {
    Child child([&] {
      pool.reset();
      Pool own({.name = "child", .fallback = Fallback::pageable});
      fill(own.allocate(1_MiB), 'c');
      return own.stats().fallbacks == 1 && own.audit().agrees() ? 0 : 1;
    });
    const Child::Ending ending = child.finish();
    EXPECT_EQ(ending.status, 0) << ending.output;
  }
  EXPECT_EQ(published().pool.name.view(), "parent");
}

TEST_F(Forks, AChildsDestroyOfAnInheritedPoolIsIgnored) {
  pinledger_pool* pool = nullptr;
  ASSERT_EQ(pinledger_pool_create("name=parent", &pool), PINLEDGER_OK);
  Child child([&] { return pinledger_pool_destroy(pool); });
  EXPECT_EQ(child.finish().status, PINLEDGER_OK);
  EXPECT_EQ(published().pool.name.view(), "parent");
  EXPECT_EQ(pinledger_pool_destroy(pool), PINLEDGER_OK);
}

TEST_F(Forks, AChildIsRefusedTheDestroyOfItsOwnCppPool) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "the sanitizers can't start a thread after a fork beside other threads";
#endif
  Child child([] { return pinledger_pool_destroy(Pool({.backing = Backing::pageable}).handle()); });
  EXPECT_EQ(child.finish().status, PINLEDGER_INVALID_ARGUMENT);
}

TEST_F(Forks, ASharedSlabIsReusedAndNotUnpinnedWhileAChildHasIt) {
  for (const Backing backing : {Backing::host_alloc, Backing::huge_pages, Backing::automatic,
                                Backing::vmm, Backing::pageable}) {
    SCOPED_TRACE(name_of(backing));
    Pool pool({.backing = backing, .fork = Fork::share});
    Buffer buffer = pool.allocate(32_MiB);
    fill(buffer, 's');
    Child child([&] {
      const std::string seen{buffer.as<char>().back(), '\n'};
      return ::write(STDOUT_FILENO, seen.data(), 2) == 2 ? stay() : 1;
    });
    EXPECT_EQ(child.read_line(), "s");
    buffer.release();
    EXPECT_EQ(pool.trim(), 0);
    pool.allocate(32_MiB).release();
    EXPECT_EQ(pool.stats().pins, 1);
    child.finish();
    EXPECT_EQ(pool.trim(), 32_MiB);
  }
}

TEST_F(Forks, WhatAChildKeepsAfterThePoolsEndIsUnreleasedAndTheChildIsNamed) {
  auto pool = std::make_unique<Pool>(Options{.fork = Fork::share});
  pool->reserve(32_MiB);
  Child child(stay);
  pool.reset();
  EXPECT_EQ(published().stats.unreleased_bytes, 32_MiB);
  EXPECT_EQ(published().slabs.at(0).holder_pid, child.pid());
  child.finish();
  EXPECT_TRUE(eventually([&] { return ledgers_.files().empty(); }));
}

TEST_F(Forks, AShortageNamesTheChildThatKeepsAnEmptySlabInMemory) {
  Pool pool({.fork = Fork::share, .budget = 150_MiB});
  Buffer buffer = pool.allocate(100_MiB);
  Child child(stay);
  buffer.release();
  EXPECT_THAT(allocation_error(pool, 110_MiB),
              HasSubstr(concat("100 MiB in empty slabs can't be given back while a forked child ",
                               "maps it (pid ", child.pid(), ")")));
  EXPECT_EQ(published().pool.inherited_bytes, 100_MiB);
  child.finish();
  EXPECT_EQ(allocation_error(pool, 110_MiB), "no error");
  EXPECT_EQ(published().pool.inherited_bytes, 0);
}

int make_own_pool() {
  Pool own({.backing = Backing::pageable, .sample_every = 1});
  return own.allocate(1_KiB) ? 0 : 1;
}

TEST_F(Forks, AChildMakesAPoolThoughAThreadOfItsParentHeldTheLoadersLock) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "the sanitizers can't start a thread after a fork beside other threads";
#endif
  ASSERT_EQ(make_own_pool(), 0);
  struct Steps {
    std::latch locked{1};
    std::latch forked{1};
  } steps;
  const std::jthread holder([&] {
    const auto hold = [](dl_phdr_info* /*module*/, std::size_t /*bytes*/, void* user) {
      static_cast<Steps*>(user)->locked.count_down();
      static_cast<Steps*>(user)->forked.wait();
      return 1;
    };
    ::dl_iterate_phdr(hold, &steps);
  });
  steps.locked.wait();
  Child child(make_own_pool);
  steps.forked.count_down();
  EXPECT_EQ(child.finish().status, 0);
}

TEST_F(Forks, ChildrenMakePoolsWhileTheirParentMakesAndEndsPools) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "the sanitizers can't start a thread after a fork beside other threads";
#endif
  std::vector<std::jthread> threads(3);
  for (auto& thread : threads) {
    thread = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) Pool({.sample_every = 1}).allocate(1_KiB).release(nullptr);
    });
  }
  for (int round = 0; round < 100; ++round) ASSERT_EQ(Child(make_own_pool).finish().status, 0);
}

}  // namespace
}  // namespace pinledger::test
