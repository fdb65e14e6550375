// Slabs of shared huge pages, and backing=auto.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/cleanup.hpp"
#include "os/huge_pages.hpp"
#include "os/memory_file.hpp"
#include "os/procfs.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

const Options& shared_huge_options() {
  static const Options kOptions{.backing = Backing::huge_pages, .fork = Fork::share};
  return kOptions;
}

std::vector<int> slab_descriptors() {
  std::vector<int> found;
  const auto names = os::list_directory("/proc/self/fd").value();
  for (const std::string& name : names) {
    const std::string target = os::read_link("/proc/self/fd/" + name).value_or("");
    if (os::is_memory_file_named(target, os::kSlabFileName)) found.push_back(std::stoi(name));
  }
  return found;
}

std::uint64_t shared_huge_bytes() {
  const std::string sums = os::Procfs("/proc").read(os::kSelf, "smaps_rollup").value();
  return os::find_figure(sums, "ShmemPmdMapped").value();
}

class LoweredLimit {
 public:
  LoweredLimit(int resource, rlim_t limit) : resource_(resource) {
    ::getrlimit(resource, &before_);
    const rlimit lowered{limit, before_.rlim_max};
    EXPECT_EQ(::setrlimit(resource, &lowered), 0);
  }
  ~LoweredLimit() { ::setrlimit(resource_, &before_); }
  LoweredLimit(const LoweredLimit&) = delete;
  LoweredLimit& operator=(const LoweredLimit&) = delete;

 private:
  int resource_;
  rlimit before_{};
};

using SharedHugePages = AnyDriverTest;
using SimulatedSharedHugePages = SimulatedTest;

TEST_F(SharedHugePages, AreHugeAndReachTheGpu) {
  if (const auto cause = os::why_no_shared_huge_pages("/sys")) GTEST_SKIP() << *cause;
  select_gpu(0);
  Pool pool(shared_huge_options());
  const Buffer buffer = pool.allocate(32_MiB);
  EXPECT_GT(shared_huge_bytes(), 0);
  fill(buffer, 'h');
  const OwnStream stream;
  const DeviceMemory device(32_MiB);
  device.copy_from(buffer.data(), stream);
  EXPECT_TRUE(device.is_filled_with('h', stream));
  EXPECT_TRUE(books_balance(pool));
}

TEST_F(SharedHugePages, TheReleaseOfEvenTheSmallestSlabIsChecked) {
  Pool pool(shared_huge_options());
  pool.reserve(2_MiB);
  EXPECT_EQ(slab_descriptors().size(), 1);
  EXPECT_EQ(pool.trim(), 2_MiB);
  EXPECT_EQ(pool.stats().unchecked_unpins, 0);
  EXPECT_THAT(slab_descriptors(), IsEmpty());
}

TEST_F(SharedHugePages, AnotherPinShowsAsUnreleasedUntilItEnds) {
  select_gpu(0);
  Pool pool = pool_on_system(shared_huge_options());
  pool.reserve(2_MiB);
  // As an RDMA library does. A pipe stands in for it.
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
  os::File reader(ends[0]);
  os::File writer(ends[1]);
  const iovec byte{published().slabs.at(0).range.pointer(), 1};
  ASSERT_EQ(::vmsplice(writer.descriptor(), &byte, 1, 0), 1);
  EXPECT_EQ(pool.trim(), 0);
  EXPECT_EQ(pool.stats().unreleased_bytes, 2_MiB);

  reader = os::File();
  writer = os::File();
  pass(std::chrono::minutes(1));
  EXPECT_EQ(pool.stats().unreleased_bytes, 0);
  EXPECT_THAT(slab_descriptors(), IsEmpty());
}

TEST_F(SimulatedSharedHugePages, ADriverThatKeepsASmallSlabIsCaught) {
  settings().keep = test_driver::Keep::everything;
  Pool pool = pool_on_system(shared_huge_options());
  pool.reserve(2_MiB);
  EXPECT_EQ(pool.trim(), 0);
  EXPECT_EQ(pool.stats().unreleased_bytes, 2_MiB);
  stand_in()->let_go_of_kept_memory();
  pass(std::chrono::minutes(1));
  EXPECT_TRUE(pool.audit().agrees());
}

TEST_F(SharedHugePages, AChildGetsNoDescriptorThatWouldKeepASlabAlive) {
  Pool pool({.backing = Backing::automatic});
  pool.reserve(8_MiB);
  Child child([] {
    wait_for_end_of_input();
    return static_cast<int>(slab_descriptors().size());
  });
  EXPECT_EQ(pool.trim(), 8_MiB);
  EXPECT_EQ(child.finish().status, 0);
}

TEST_F(SharedHugePages, ManySlabsTakeFewDescriptors) {
  const std::size_t in_use = os::list_directory("/proc/self/fd").value().size();
  const LoweredLimit limit(RLIMIT_NOFILE, 2 * in_use + 64);
  Pool pool(shared_huge_options());
  std::vector<Buffer> held;
  while (pool.stats().slabs < (2 * in_use + 64) / 8 + 4) {
    pool.reserve(2_MiB);
    held.push_back(pool.allocate(2_MiB));
  }
  EXPECT_THAT(slab_descriptors().size(), AllOf(testing::Gt(0), testing::Le(in_use / 4 + 8)));
  held.clear();
  pool.trim();
  EXPECT_EQ(pool.stats().reserved_bytes + pool.stats().unreleased_bytes, 0);
  EXPECT_THAT(slab_descriptors(), IsEmpty());
}

TEST_F(SharedHugePages, ALimitOnFileSizeNeitherKillsNorFails) {
  select_gpu(0);
  Pool pool(shared_huge_options());
  const LoweredLimit limit(RLIMIT_FSIZE, 4_MiB);
  Buffer buffer = pool.allocate(32_MiB);
  fill(buffer, 'f');
  EXPECT_EQ(Child([&] { return buffer.as<char>().back(); }).finish().status, 'f');
  EXPECT_TRUE(books_balance(pool));
  buffer.release();
  EXPECT_EQ(pool.trim(), 32_MiB);
}

TEST_F(SharedHugePages, AFileThatTheProgramPutInPlaceOfTheDescriptorIsLeftAlone) {
  Pool pool(shared_huge_options());
  pool.reserve(2_MiB);
  const os::File own = os::make_memory_file("own", 100);
  const os::File replacement(::dup2(own.descriptor(), slab_descriptors().at(0)));
  EXPECT_EQ(Child([&] { return replacement.status() ? 0 : 1; }).finish().status, 0);
  EXPECT_EQ(pool.trim(), 2_MiB);
  EXPECT_EQ(replacement.status().value().bytes, 100);
  EXPECT_TRUE(replacement.write_at(0, "x", 1));
}

template <class Base>
class OnAutomatic : public Base {
 protected:
  void SetUp() override {
    if (const auto cause = os::why_no_shared_huge_pages("/sys")) GTEST_SKIP() << *cause;
    Base::SetUp();
  }
  /// Of a new slab.
  Backing next_backing(Pool& pool, std::size_t bytes = 70_MiB) {
    Buffer buffer = pool.allocate(bytes);
    const Backing backing = this->published().slabs.back().backing;
    buffer.release();
    pool.trim();
    return backing;
  }
  Backing first_backing(Fork fork) {
    Pool pool = this->pool_on_system({.backing = Backing::automatic, .fork = fork});
    return next_backing(pool);
  }
};
using AutoBacking = OnAutomatic<AnyDriverTest>;
using SimulatedAutoBacking = OnAutomatic<SimulatedTest>;

TEST_F(AutoBacking, TakesHugePagesAndRoundsNoMoreThanHostAlloc) {
  Pool pool({.backing = Backing::automatic, .fork = Fork::share, .budget = 9_MiB});
  EXPECT_EQ(published().pool.backing, static_cast<unsigned>(Backing::huge_pages));
  EXPECT_EQ(next_backing(pool, 9_MiB), Backing::huge_pages);
}

TEST_F(AutoBacking, WithoutSharedHugePagesItTakesWhatIsSafe) {
  const TempDir sysfs;
  system_.sysfs = sysfs.path();
  EXPECT_EQ(first_backing(Fork::hide), Backing::host_alloc);
  sysfs.write("kernel/mm/transparent_hugepage/enabled", "always [madvise] never\n");
  sysfs.write("kernel/mm/transparent_hugepage/shmem_enabled", "always never [deny]\n");
  EXPECT_EQ(first_backing(Fork::share), Backing::host_alloc);
  EXPECT_EQ(first_backing(Fork::hide), Backing::huge_pages);
}

TEST_F(AutoBacking, RefusedHugePagesPauseItAndItTriesAgainLater) {
  Pool pool = pool_on_system({.backing = Backing::automatic, .fork = Fork::share});
  EXPECT_EQ(next_backing(pool), Backing::huge_pages);
  {
    ASSERT_EQ(::prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL), 0);
    const Cleanup allow([] { ::prctl(PR_SET_THP_DISABLE, 0UL, 0UL, 0UL, 0UL); });
    EXPECT_EQ(next_backing(pool), Backing::host_alloc);
  }
  EXPECT_EQ(next_backing(pool), Backing::host_alloc);
  pass(std::chrono::minutes(1));
  EXPECT_EQ(next_backing(pool), Backing::huge_pages);
  EXPECT_THAT(slab_descriptors(), IsEmpty());
  EXPECT_TRUE(pool.audit().agrees());
}

TEST_F(SimulatedAutoBacking, AGpuThatCannotUseRegisteredMemoryGetsHostAlloc) {
  settings().registers_at_same_address = false;
  EXPECT_EQ(first_backing(Fork::share), Backing::host_alloc);
  settings().registers_at_same_address = true;
  stand_in()->fail_call("cuMemHostRegister", driver::kNotSupported);
  EXPECT_EQ(first_backing(Fork::share), Backing::host_alloc);
  settings().registers = false;
  EXPECT_EQ(first_backing(Fork::share), Backing::host_alloc);
}

TEST_F(AutoBacking, AReservationSurvivesATrimThatWasNotAskedFor) {
  Pool pool({.backing = Backing::automatic});
  pool.reserve(16_MiB, 4_MiB);
  const std::uint64_t reserved = pool.stats().reserved_bytes;
  pool.allocate(80_MiB).release();
  ASSERT_EQ(pinledger_trim_unreserved(pool.handle()), PINLEDGER_OK);
  EXPECT_EQ(pool.stats().reserved_bytes, reserved);
  EXPECT_EQ(pool.trim(), reserved);
}

}  // namespace
}  // namespace pinledger::test
