#include <list>
#include <numeric>

#include "pinledger/allocator.hpp"
#include "pinledger/memory_resource.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using Containers = AnyDriverTest;

TEST_F(Containers, AVectorGrowsInThePoolUnderItsTag) {
  Pool pool;
  {
    Vector<int> numbers(Allocator<int>({pool, pool.tag("numbers")}));
    for (int number = 1; number <= 1000; ++number) numbers.push_back(number);
    EXPECT_EQ(std::accumulate(numbers.begin(), numbers.end(), 0), 500500);
    EXPECT_EQ(pool.tags().at(1).live_bytes, numbers.capacity() * sizeof(int));
  }
  EXPECT_EQ(pool.stats().live_bytes, 0);
  EXPECT_TRUE(books_balance(pool));
}

TEST_F(Containers, NodesAndOverAlignedTypesWork) {
  struct alignas(8192) Page {
    char first;
  };
  Pool pool;
  const std::list<Page, Allocator<Page>> pages(3, Allocator<Page>(pool));
  EXPECT_EQ(pool.stats().live_blocks, 3);
  for (const Page& page : pages) EXPECT_EQ(address_of(&page) % 8192, 0);
}

TEST_F(Containers, ABlockMovesWithItsPool) {
  Pool first;
  Pool second;
  Vector<char> left(10, Allocator<char>(first));
  Vector<char> right(200, Allocator<char>(second));
  EXPECT_NE(left.get_allocator(), right.get_allocator());
  left.swap(right);
  left = std::move(right);
  EXPECT_EQ(first.stats().live_bytes, 10);
  EXPECT_EQ(second.stats().live_bytes, 0);
  EXPECT_THAT(log_.lines(), IsEmpty());
}

TEST_F(Containers, AVectorMayEndStraightAfterItsCopyIsQueued) {
  select_gpu(0);
  Pool pool;
  pool.reserve(16_MiB);
  const OwnStream stream;
  const DeviceMemory device(1_MiB);
  const Kernel kernel(stream);
  device.copy_from(Vector<char>(1_MiB, 'a', Allocator<char>(pool)).data(), stream);
  const Vector<char> next(1_MiB, 'b', Allocator<char>(pool));
  kernel.end();
  EXPECT_TRUE(device.is_filled_with('a', stream));
}

TEST_F(Containers, ReuseAtOnceLeavesNothingPending) {
  Pool pool;
  MemoryResource resource({pool, Tag::untagged, Reuse::at_once});
  const auto first = address_of(std::pmr::vector<char>(1000, &resource).data());
  EXPECT_EQ(pool.stats().pending_bytes, 0);
  EXPECT_EQ(address_of(std::pmr::vector<char>(1000, &resource).data()), first);
}

TEST_F(Containers, AShortageIsABadAllocThatSaysWhy) {
  Pool pool({.budget = 4_MiB});
  Allocator<std::uint64_t> allocator(pool);
  EXPECT_THAT([&] { return allocator.allocate(1_MiB); },
              testing::Throws<std::bad_alloc>(
                  testing::Property(&std::bad_alloc::what, HasSubstr("budget"))));
  EXPECT_THROW(static_cast<void>(allocator.allocate(SIZE_MAX / 4)), std::bad_array_new_length);
}

TEST_F(Containers, TheResourceKeepsTheStandardsRules) {
  Pool pool;
  MemoryResource resource(pool);
  void* empty = resource.allocate(0);
  EXPECT_EQ(pool.stats().live_blocks, 1);
  MemoryResource equal({pool, pool.tag("other")});
  EXPECT_EQ(resource, equal);
  EXPECT_NE(resource, *std::pmr::new_delete_resource());
  equal.deallocate(empty, 0);
  EXPECT_EQ(pool.stats().live_blocks, 0);
}

TEST_F(Containers, BadInputIsNamed) {
  Pool pool;
  const BlockSource source(pool);
  EXPECT_THAT(error_of([&] { source.free(source.allocate(8, 3)); }), HasSubstr("align to 3"));
  source.free(&pool);
  EXPECT_THAT(log_.lines(), ElementsAre(HasSubstr("foreign pointer")));
}

TEST_F(Containers, TheDefaultIsTheDropInPoolWhichChildrenCanRead) {
  const Vector<char> letters(5000, 'x');
  EXPECT_EQ(drop_in_pool().stats().live_bytes, 5000);
  EXPECT_EQ(Child([&] { return letters.back(); }).finish().status, 'x');
  EXPECT_EQ(pinledger_pool_destroy(drop_in_pool().handle()), PINLEDGER_INVALID_ARGUMENT);
  EXPECT_EQ(pinledger_drop_in_pool(nullptr), PINLEDGER_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace pinledger::test
