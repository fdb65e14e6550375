// An unpin waits for host callbacks, so a callback must wait for nothing that an unpin holds up.
#include <thread>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

constexpr const char* kRefusal = "in a host callback";

class SimulatedHostCallbacks : public SimulatedTest {
 protected:
  void SetUp() override {
    SimulatedTest::SetUp();
    if (IsSkipped()) return;
    settings().unpins_freeze_queries = true;
    select_gpu(0);
  }

  /// Runs `work` as a host callback, while another thread's trim of `pool` waits for it.
  static void beside_a_trim(Pool& pool, const std::function<void()>& work) {
    std::jthread trimming;
    OwnStream().call_back([&] {
      trimming = std::jthread([&] { pool.trim(); });
      EXPECT_TRUE(eventually([] { return counts().waits_for_work > 0; }));
      work();
    });
  }

  static void leave_empty_slabs(Pool& pool, std::size_t count) {
    std::vector<Buffer> buffers(count);
    for (Buffer& buffer : buffers) buffer = pool.allocate(8_MiB);
  }
};

TEST_F(SimulatedHostCallbacks, GrowthAndTrimAreRefused) {
  Pool pool({.max_spare = 0});
  leave_empty_slabs(pool, 4);
  beside_a_trim(pool, [&] {
    EXPECT_THAT(allocation_error(pool, 48_MiB), HasSubstr(kRefusal));
    EXPECT_THAT(error_of([&] { pool.trim(); }), HasSubstr(kRefusal));
  });
}

TEST_F(SimulatedHostCallbacks, ATrimIsRefusedWhileTheOnlyPinnedSlabLeaves) {
  Pool pool({.fallback = Fallback::pageable});
  Buffer pinned = pool.allocate(8_MiB);
  settings().most_pinned_bytes = 0;
  Buffer pageable = pool.allocate(16_MiB);
  pinned = Buffer();
  beside_a_trim(pool, [&] {
    pageable = Buffer();
    EXPECT_THAT(error_of([&] { pool.trim(); }), HasSubstr(kRefusal));
  });
}

TEST_F(SimulatedHostCallbacks, NoCallWaitsForAThreadThatIsFrozenInAQuery) {
  Pool pool;
  const OwnStream busy;
  const Kernel kernel(busy);
  Buffer pending = pool.allocate(8_MiB);
  leave_empty_slabs(pool, 1);
  pending.release(busy);
  std::jthread asking;
  beside_a_trim(pool, [&] {
    asking = std::jthread([&] { static_cast<void>(pool.stats()); });
    EXPECT_TRUE(eventually([] { return counts().frozen_queries > 0; }));
    EXPECT_EQ(pool.stats().pending_bytes, 8_MiB);
    EXPECT_THAT(allocation_error(pool, 48_MiB), HasSubstr(kRefusal));
    kernel.end();
  });
}

TEST_F(SimulatedHostCallbacks, AFirstAllocationDoesNotWaitForAnothers) {
  Pool trimmed;
  Pool fresh;
  leave_empty_slabs(trimmed, 1);
  std::jthread first;
  beside_a_trim(trimmed, [&] {
    first = std::jthread([&] { static_cast<void>(fresh.allocate(1_KiB)); });
    const auto first_is_waiting = [&] {
      void* block = nullptr;
      return pinledger_try_alloc(fresh.handle(), 1_KiB, 0, &block) == PINLEDGER_WOULD_WAIT;
    };
    EXPECT_TRUE(eventually(first_is_waiting));
    EXPECT_THAT(allocation_error(fresh, 1_KiB), HasSubstr(kRefusal));
  });
}

TEST_F(SimulatedHostCallbacks, ARefusedFirstAllocationDoesNotMakeThePoolPageable) {
  Pool pool({.fallback = Fallback::pageable});
  OwnStream().call_back([&] { EXPECT_THAT(allocation_error(pool, 1_KiB), HasSubstr(kRefusal)); });
  const Buffer buffer = pool.allocate(1_KiB);
  EXPECT_EQ(pool.stats().fallbacks, 0);
}

TEST_F(SimulatedHostCallbacks, ASmallBlockIsFoundInOtherCaches) {
  Pool pool({.budget = 4_MiB});
  std::vector<Buffer> buffers;
  while (Buffer buffer = pool.try_allocate(64_KiB)) buffers.push_back(std::move(buffer));
  buffers.resize(buffers.size() - 16);
  OwnStream().call_back([&] { EXPECT_EQ(allocation_error(pool, 48_KiB), "no error"); });
}

TEST_F(SimulatedHostCallbacks, AShortageIsNotWaitedOut) {
  Pool pool({.budget = 8_MiB, .wait_timeout = kNever});
  const OwnStream busy;
  const Kernel kernel(busy);
  pool.allocate(8_MiB).release(busy);
  std::vector<char> own(1_MiB);
  OwnStream().call_back([&] {
    EXPECT_THAT(error_of([&] { pool.reserve(4_MiB); }), HasSubstr(kRefusal));
    EXPECT_THAT(error_of([&] { static_cast<void>(pool.pin(own.data(), own.size())); }),
                HasSubstr(kRefusal));
  });
}

}  // namespace
}  // namespace pinledger::test
