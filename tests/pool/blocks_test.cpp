// Allocating and freeing, with no stream and no shortage.
#include <random>
#include <thread>

#include "os/poison.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using Blocks = AnyDriverTest;
using BlocksOf = EachBackingTest;
PINLEDGER_FOR_EACH_BACKING(BlocksOf);

TEST_P(BlocksOf, ReachTheGpuAndLeaveNothingBehind) {
  select_gpu(0);
  Pool pool({.backing = GetParam()});
  const OwnStream stream;
  for (const std::size_t bytes : {1_KiB - 1, 64_KiB, 64_KiB + 1, 3_MiB, 9_MiB}) {
    const Buffer buffer = pool.allocate(bytes);
    fill(buffer, 'a');
    const DeviceMemory device(bytes);
    device.copy_from(buffer.data(), stream);
    EXPECT_TRUE(device.is_filled_with('a', stream));
    EXPECT_EQ(pool.stats().live_bytes, bytes);
    EXPECT_TRUE(books_balance(pool));
  }
  const std::uint64_t reserved = pool.stats().reserved_bytes;
  EXPECT_EQ(pool.trim(), reserved);
  EXPECT_TRUE(pool.audit().agrees());
  EXPECT_EQ(pool.stats().reserved_bytes, 0);
}

TEST_P(BlocksOf, LargeBlocksReserveWithinTwoPercent) {
  for (const std::size_t bytes : {129_MiB + 512_KiB, 1_GiB + 4_KiB, 2_GiB + 256_MiB}) {
    Pool pool({.backing = GetParam()});
    const Buffer buffer = pool.allocate(bytes);
    EXPECT_GE(pool.audit().resident_bytes, bytes);
    EXPECT_LE(pool.audit().resident_bytes, bytes + bytes / 50);
  }
}

TEST_P(BlocksOf, TrimLeavesOnlyTheLiveBlock) {
  select_gpu(0);
  const std::uint64_t before = own_status("VmRSS");
  Pool pool({.backing = GetParam()});
  std::vector<Buffer> buffers(8);
  for (Buffer& buffer : buffers) buffer = pool.allocate(256_MiB);
  const Buffer kept = std::move(buffers[3]);
  buffers.clear();
  EXPECT_EQ(pool.trim(), 7 * 256_MiB);
  EXPECT_EQ(pool.audit().resident_bytes, 256_MiB);
  EXPECT_TRUE(pool.audit().agrees());
  // Under ASan the shadow of all eight blocks stays too, which is as large as one.
  EXPECT_LT(own_status("VmRSS"), before + 256_MiB + (os::can_poison() ? 256_MiB : 0) + 128_MiB);
}

TEST_P(BlocksOf, OneCopyCoversAWholeLargeBlock) {
  select_gpu(0);
  Pool pool({.backing = GetParam()});
  // Empty slabs that may well touch, and together would be large enough.
  pool.reserve(192_MiB, 1_MiB);
  const Buffer buffer = pool.allocate(150_MiB);
  fill(buffer, 'b');
  const OwnStream stream;
  const DeviceMemory device(buffer.size());
  ASSERT_EQ(device.try_copy_from(buffer.data(), stream), driver::kSuccess);
  EXPECT_TRUE(device.is_filled_with('b', stream));
}

TEST_P(BlocksOf, AreAlignedAsAsked) {
  Pool pool({.backing = GetParam()});
  std::vector<Buffer> buffers;
  for (std::size_t alignment = 1; alignment <= kMaxAlignment; alignment *= 2) {
    for (const std::size_t bytes : {std::size_t{1}, 5_KiB, 70_KiB, 5_MiB}) {
      buffers.push_back(pool.allocate(bytes, Tag::untagged, alignment));
      EXPECT_EQ(address_of(buffers.back().data()) % std::max(alignment, kDefaultAlignment), 0);
    }
  }
  EXPECT_TRUE(books_balance(pool));
}

TEST_F(Blocks, KeepTheirBytesWhileThreadsPassThemAround) {
  Pool pool;
  std::mutex mutex;
  std::vector<Buffer> exchange(200);
  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int step = 0; step < 5000; ++step) {
      Buffer buffer = pool.allocate(1 + random() % (std::size_t{64} << random() % 13));
      fill(buffer, static_cast<char>(buffer.size()));
      {
        const std::lock_guard lock(mutex);
        std::swap(buffer, exchange[random() % exchange.size()]);
      }
      const std::string expected(buffer.size(), static_cast<char>(buffer.size()));
      ASSERT_TRUE(std::string_view(buffer.as<char>().data(), buffer.size()) == expected);
      if (step % 1000 == 0) pool.trim();
    }
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (unsigned seed = 0; seed < 4; ++seed) threads.emplace_back(work, seed);
  }
  EXPECT_TRUE(books_balance(pool));
  exchange.clear();
  pool.trim();
  EXPECT_EQ(pool.stats().reserved_bytes, 0);
  EXPECT_EQ(pool.stats().allocations, 20000);
  EXPECT_EQ(pool.stats().frees, 20000);
}

TEST_F(Blocks, FreedNeighboursJoin) {
  Pool pool;
  pool.reserve(32_MiB);
  std::vector<Buffer> buffers(32);
  for (Buffer& buffer : buffers) buffer = pool.allocate(1_MiB);
  buffers.clear();
  EXPECT_TRUE(pool.allocate(32_MiB));
  EXPECT_EQ(pool.stats().pins, 1);
}

TEST_F(Blocks, ThoseCachedByThreadsThatEndedOrSleepCanBeTrimmed) {
  Pool pool;
  const auto fill_cache = [&] {
    std::vector<Buffer> buffers(500);
    for (std::size_t i = 0; i < buffers.size(); ++i) buffers[i] = pool.allocate(1 + i * 100);
  };
  std::thread(fill_cache).join();
  std::atomic<int> stage{0};
  const std::jthread sleeper([&] {
    fill_cache();
    stage = 1;
    stage.wait(1);
  });
  EXPECT_TRUE(eventually([&] { return stage == 1; }));
  pool.trim();
  EXPECT_EQ(pool.stats().reserved_bytes, 0);
  stage = 2;
  stage.notify_all();
}

TEST_F(Blocks, ABufferFreesItsBlockOnce) {
  Pool pool;
  Buffer first = pool.allocate(100);
  Buffer second = std::move(first);
  first = pool.allocate(200);
  second = std::move(first);
  EXPECT_EQ(pool.stats().live_bytes, 200);
  EXPECT_EQ(second.as<std::uint64_t>().size(), 25);
  void* detached = second.detach();
  second.release();
  EXPECT_EQ(pool.stats().live_bytes, 200);
  pool.free(detached);
  EXPECT_EQ(pool.stats().frees, 2);
  EXPECT_EQ(pool.stats().misuses, 0);
}

TEST_F(Blocks, AreFoundFromAnyOfTheirAddresses) {
  Pool pool;
  for (const std::size_t size : {1000U, 3000000U}) {
    Buffer buffer = pool.allocate(size);
    const char* last = &buffer.as<char>().back();
    void* block = nullptr;
    std::size_t bytes = 0;
    ASSERT_EQ(pinledger_find_block(pool.handle(), last, &block, &bytes), PINLEDGER_OK);
    EXPECT_EQ(block, buffer.data());
    EXPECT_EQ(bytes, size);
    buffer.release();
    EXPECT_EQ(pinledger_find_block(pool.handle(), last, nullptr, nullptr), PINLEDGER_DOUBLE_FREE);
    EXPECT_EQ(pinledger_find_block(pool.handle(), &size, &block, &bytes),
              PINLEDGER_FOREIGN_POINTER);
  }
  EXPECT_EQ(pool.stats().misuses, 0);
}

TEST_F(Blocks, ReserveSparesLaterPinsAndTrimKeepsWhatItIsTold) {
  Pool pool;
  pool.reserve(200_MiB, 10_MiB);
  const std::uint64_t pins = pool.stats().pins;
  std::vector<Buffer> buffers(20);
  for (Buffer& buffer : buffers) buffer = pool.allocate(10_MiB);
  EXPECT_EQ(pool.stats().pins, pins);
  buffers.clear();
  pool.trim(130_MiB);
  EXPECT_EQ(pool.stats().reserved_bytes, 120_MiB);
}

TEST_F(Blocks, SpareSlabsOfNoUseAreReleasedOnlyBeyondMaxSpare) {
  for (const std::size_t max_spare : {std::size_t{0}, kUnlimited}) {
    Pool pool({.max_spare = max_spare});
    pool.allocate(100_MiB).release();
    pool.allocate(100_MiB).release();
    EXPECT_EQ(pool.stats().unpins, 0);
    pool.allocate(112_MiB).release();
    EXPECT_EQ(pool.stats().reserved_bytes, max_spare == 0 ? 112_MiB : 212_MiB);
  }
}

TEST_F(Blocks, IdleSlabsAreReleasedAfterReleaseAfter) {
  Pool pool =
      pool_on_system({.backing = Backing::vmm, .release_after = std::chrono::milliseconds(40)});
  const Buffer kept = pool.allocate(8_MiB);
  pool.allocate(32_MiB).release();
  wait_for_chores();
  wait_for_chores();
  EXPECT_EQ(pool.stats().unpins, 0) << "the pool's clock has not moved";
  EXPECT_TRUE(eventually([&] {
    pass(std::chrono::seconds(1));
    return pool.stats().reserved_bytes == 8_MiB;
  }));
}

}  // namespace
}  // namespace pinledger::test
