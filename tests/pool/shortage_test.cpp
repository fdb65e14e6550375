// What happens when the budget is spent, or the driver refuses.
#include <set>
#include <thread>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using std::chrono::milliseconds;
using testing::StartsWith;
using Shortage = AnyDriverTest;
using SimulatedShortage = SimulatedTest;

/// More reads of the clock than an allocation makes unless it waits.
constexpr std::uint64_t kManyPolls = 50;

TEST_F(Shortage, AFastProducerWaitsForPendingBlocksWithinTheBudget) {
  select_gpu(0);
  Pool pool = pool_on_system({.budget = 16_MiB, .wait_timeout = kNever});
  const OwnStream stream;
  const Kernel kernel(stream);
  std::atomic<int> produced{0};
  std::thread producer([&] {
    for (; produced < 100; ++produced) pool.allocate(1_MiB).release(stream);
  });
  EXPECT_TRUE(eventually([&] { return produced == 16; }));
  const std::uint64_t polls = clock_reads_of_the_program();
  EXPECT_TRUE(eventually([&] { return clock_reads_of_the_program() > polls + kManyPolls; }));
  EXPECT_EQ(produced, 16);
  kernel.end();
  producer.join();
  EXPECT_EQ(pool.stats().peak_reserved_bytes, 16_MiB);
  EXPECT_EQ(pool.stats().failures, 0);
}

TEST_F(Shortage, TheWaitEndsAtTheTimeoutAndTryAllocateNeverStartsIt) {
  select_gpu(0);
  Pool brief({.budget = 4_MiB, .wait_timeout = milliseconds(20)});
  Pool patient({.budget = 4_MiB, .wait_timeout = kNever});
  const OwnStream stream;
  const Kernel kernel(stream);
  for (Pool* pool : {&brief, &patient}) pool->allocate(4_MiB).release(stream);
  EXPECT_THAT(allocation_error(brief, 1_MiB),
              AllOf(StartsWith("over_budget"), HasSubstr("4 MiB pending")));
  EXPECT_FALSE(patient.try_allocate(1_MiB));
  EXPECT_EQ(patient.stats().declines, 1);
  EXPECT_EQ(patient.stats().failures, 0);
}

TEST_F(Shortage, TheErrorExplainsFreeMemoryThatIsInPieces) {
  Pool pool({.name = "input", .budget = 32_MiB});
  pool.reserve(32_MiB);
  std::vector<Buffer> buffers(16);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    buffers[i] = pool.allocate(2_MiB, pool.tag(i < 12 ? "shuffle" : "spill"));
  }
  for (std::size_t i = 0; i < buffers.size(); i += 2) buffers[i].release();
  EXPECT_EQ(allocation_error(pool, 5_MiB, pool.tag("join")),
            "over_budget: pool 'input' can't allocate 5 MiB for tag 'join': pinning 5 MiB more "
            "would pass the budget of 32 MiB (the budget option). Of 32 MiB reserved, 16 MiB is "
            "live, 0 B pending and 16 MiB free; the largest hole is 2 MiB. Top tags: 'shuffle' "
            "12 MiB in 6 blocks, 'spill' 4 MiB in 2 blocks");
  EXPECT_EQ(published().stats.failures, 1);
}

TEST_F(Shortage, CachesAndSpareSlabsGoFirstSoTheWholeBudgetCanBeOneBlock) {
  Pool pool({.budget = 32_MiB});
  bool called = false;
  pool.on_pressure([&](std::size_t /*bytes*/) { called = true; });
  std::thread([&] { pool.allocate(1_KiB).release(); }).join();
  pool.allocate(10_MiB).release();
  EXPECT_EQ(allocation_error(pool, 32_MiB), "no error");
  EXPECT_FALSE(called);
}

TEST_F(Shortage, ThePressureCallbackCanSaveAnAllocation) {
  Pool pool({.budget = 32_MiB});
  Buffer cache = pool.allocate(20_MiB);
  std::vector<std::size_t> asked;
  pool.on_pressure([&](std::size_t bytes) {
    asked.push_back(bytes);
    EXPECT_THAT(allocation_error(pool, 30_MiB), StartsWith("over_budget"));
    cache.release();
  });
  EXPECT_FALSE(pool.try_allocate(24_MiB));
  EXPECT_TRUE(pool.allocate(24_MiB));
  EXPECT_THAT(asked, ElementsAre(24_MiB));
}

TEST_F(Shortage, ThreadsThatFitTheBudgetTogetherNeverFail) {
  Pool pool({.budget = 64_MiB});
  {
    std::vector<std::jthread> threads(8);
    for (auto& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 0; round < 200; ++round) {
          EXPECT_EQ(allocation_error(pool, 4_MiB), "no error");
          if (round % 50 == 0) pool.trim();
        }
      });
    }
  }
  EXPECT_LE(pool.stats().peak_reserved_bytes, 64_MiB);
}

TEST_F(SimulatedShortage, ARefusedPinReleasesSpareSlabsAndRetriesAtTheSizeNeeded) {
  for (const Backing backing : {Backing::host_alloc, Backing::huge_pages, Backing::vmm}) {
    SCOPED_TRACE(name_of(backing));
    settings().most_pinned_bytes = 70_MiB;
    Pool pool({.backing = backing});
    pool.allocate(40_MiB).release();
    const Buffer large = pool.allocate(64_MiB);
    const Buffer small = pool.allocate(6_MiB);  // a full slab would be refused
    EXPECT_EQ(pool.stats().reserved_bytes, 70_MiB);

    const std::uint64_t resident = own_status("VmRSS");
    EXPECT_THAT(allocation_error(pool, 200_MiB),
                AllOf(StartsWith("pin_refused"), HasSubstr("refused to pin 200 MiB"),
                      HasSubstr("CUDA_ERROR_OUT_OF_MEMORY")));
    EXPECT_LT(own_status("VmRSS"), resident + 100_MiB);
    EXPECT_EQ(counts().pinned_bytes, 70_MiB);
    EXPECT_EQ(counts().memory_handles, 0);
    EXPECT_TRUE(books_balance(pool));
  }
}

TEST_F(SimulatedShortage, PageableMemoryIsUsedOnlyIfAskedForAndThenLabelled) {
  settings().most_pinned_bytes = 16_MiB;
  {
    Pool strict;
    EXPECT_THAT(allocation_error(strict, 32_MiB), StartsWith("pin_refused"));
    EXPECT_EQ(strict.stats().reserved_bytes, 0);
  }
  Pool lenient({.fallback = Fallback::pageable, .budget = 64_MiB});
  const Buffer pinned = lenient.allocate(16_MiB);
  const Buffer pageable = lenient.allocate(32_MiB);
  const ledger::Books books = published();
  EXPECT_EQ(books.stats.fallbacks, 1);
  EXPECT_EQ(books.pool.reserved_by_backing[static_cast<int>(Backing::host_alloc)], 16_MiB);
  EXPECT_EQ(books.pool.reserved_by_backing[static_cast<int>(Backing::pageable)], 32_MiB);
  EXPECT_THAT(log_.lines(), ElementsAre(HasSubstr("falls back to pageable memory")));
  EXPECT_THAT(allocation_error(lenient, 32_MiB), StartsWith("over_budget"));
}

TEST_F(SimulatedShortage, TryAllocateDoesNotQueueBehindAnUnpinThatWaitsForAKernel) {
  select_gpu(0);
  Pool pool;
  Pool other;
  pool.allocate(1).release();
  other.allocate(1).release();
  const OwnStream stream;
  const Kernel kernel(stream);
  std::thread trimming([&] { other.trim(); });
  EXPECT_TRUE(eventually([] { return counts().waits_for_work > 0; }));
  void* block = nullptr;
  EXPECT_EQ(pinledger_try_alloc(pool.handle(), 16_MiB, 0, &block), PINLEDGER_WOULD_WAIT);
  EXPECT_EQ(pinledger_try_alloc_aligned(pool.handle(), 16_MiB, 2_MiB, 0, &block),
            PINLEDGER_WOULD_WAIT);
  Pool unused;
  EXPECT_FALSE(unused.try_allocate(1));
  EXPECT_EQ(unused.stats().declines, 1);
  kernel.end();
  trimming.join();
  EXPECT_TRUE(pool.try_allocate(16_MiB));
  EXPECT_TRUE(unused.try_allocate(1));
  const Buffer first_in_slab = pool.allocate(100_KiB);
  ASSERT_EQ(pinledger_try_alloc_aligned(pool.handle(), 100_KiB, 2_MiB, 0, &block), PINLEDGER_OK);
  EXPECT_EQ(address_of(block) % 2_MiB, 0);
  pool.free(block);
}

TEST_F(SimulatedShortage, AnAllocationWaitsForBlocksWhoseWorkAnotherThreadIsWaitingFor) {
  select_gpu(0);
  Pool pool = pool_on_system({.budget = 32_MiB, .wait_timeout = kNever});
  void* block = pool.allocate(32_MiB).detach();
  const OwnStream stream;
  const Kernel kernel(stream);
  const std::jthread freeing([&] { pinledger_free_after_all_work(pool.handle(), block); });
  EXPECT_TRUE(eventually([] { return counts().waits_for_work > 0; }));
  const std::uint64_t polls = clock_reads_of_the_program();
  const std::jthread allocating([&] { EXPECT_EQ(allocation_error(pool, 1_MiB), "no error"); });
  EXPECT_TRUE(eventually([&] { return clock_reads_of_the_program() > polls + kManyPolls; }));
  kernel.end();
}

TEST_F(SimulatedShortage, ARefusedRangeFallsBackAsASlabDoes) {
  settings().most_pinned_bytes = 0;
  std::vector<char> memory(1_MiB);
  Pool pool({.fallback = Fallback::pageable});
  PinnedRange range = pool.pin(memory.data(), memory.size());
  const ledger::Books books = published();
  EXPECT_EQ(books.stats.fallbacks, 1);
  EXPECT_GE(books.pool.reserved_by_backing[static_cast<int>(Backing::pageable)], 1_MiB);
  range.unpin();
  EXPECT_EQ(pool.stats().reserved_bytes, 0);
}

TEST_F(SimulatedShortage, WithNoGpuTheErrorSaysWhatToDo) {
  settings().gpus = 0;
  Pool strict;
  EXPECT_THAT(allocation_error(strict, 1),
              AllOf(StartsWith("no_driver"), HasSubstr("fallback=pageable")));
  Pool lenient({.fallback = Fallback::pageable});
  lenient.allocate(1).release(nullptr);
  EXPECT_EQ(lenient.stats().fallbacks, 1);
  EXPECT_TRUE(books_balance(lenient));
}

TEST_F(SimulatedShortage, LargeGrowthComesInSlabsSoOtherThreadsGetTheirTurn) {
  select_gpu(0);
  const OwnStream stream;
  const Kernel kernel(stream);
  for (const Backing backing : {Backing::vmm, Backing::huge_pages}) {
    Pool pool({.backing = backing});
    const Buffer warm = pool.allocate(1_KiB);
    std::atomic<bool> grown{false};
    std::thread grower([&] {
      pool.reserve(512_MiB, 64_MiB);
      grown = true;
    });
    std::set<std::uint64_t> stages;
    while (!grown) {
      pool.allocate(1_KiB).release();
      stages.insert(pool.stats().slabs);
    }
    grower.join();
    EXPECT_GT(stages.size(), 2) << "this thread worked between the pins";
    for (const ledger::SlabRow& slab : published().slabs) EXPECT_LE(slab.range.bytes, 64_MiB);
    if (backing == Backing::vmm) {
      EXPECT_EQ(pool.trim(), 512_MiB);
    }
    EXPECT_EQ(counts().waits_for_work, 0);
    if (backing == Backing::huge_pages) kernel.end();
  }
}

}  // namespace
}  // namespace pinledger::test
