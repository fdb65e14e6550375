// Budgets in different processes under one limit. No memory is made, so the fixture's figures stand
// as the kernel's do while a pin has only begun.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <list>

#include "os/file_lock.hpp"
#include "slabs/budget.hpp"
#include "slabs/range_need.hpp"
#include "support/child.hpp"
#include "support/fake_node.hpp"

namespace pinledger::test {
namespace {

using testing::HasSubstr;

/// A pool's budget, with what it has taken.
class Taker {
 public:
  Taker(const os::System& system, const std::string& folder) : budget_(options_, system, folder) {}

  /// "ok", or the cause of the shortage.
  std::string take(std::size_t bytes, const std::string& shared_file = "") {
    auto outcome = budget_.take({bytes, bytes, 4_KiB, 0, shared_file});
    if (auto* shortage = std::get_if<slabs::Shortage>(&outcome)) return shortage->cause;
    charges_.push_back(std::move(std::get<slabs::Charge>(outcome)));
    return "ok";
  }

  /// "BYTES [SHARED FILE]", "host_alloc" or "vmm" to end the last pin, or "release".
  std::string obey(std::string_view command) {
    const std::string_view verb = take_word(command);
    if (const auto bytes = parse_number(verb)) return take(*bytes, std::string(trimmed(command)));
    if (verb == "release") {
      charges_.clear();
    } else {
      charges_.back().settle(verb != "vmm");
    }
    return "ok";
  }

 private:
  Options options_{.budget = kUnlimited, .headroom = 0};
  slabs::Budget budget_;
  std::list<slabs::Charge> charges_;
};

class Ranks : public testing::Test, protected FakeNode {
 protected:
  Ranks() {
    v2("/job/rank", "max", {});
    v2("/job", concat(1000_MiB), {.anonymous = 300_MiB});
  }

  /// Each has a ledger folder of its own, which does not exist.
  Child& add_rank(const std::function<void()>& prepare = [] {}) {
    const std::string folder = root_.path(concat("ledgers", ranks_.size()));
    static_cast<void>(std::fflush(stdout));  // or the child would repeat what is buffered
    return ranks_.emplace_back([&] {
      prepare();
      Taker taker(files(), folder);
      for (std::string line; std::getline(std::cin, line);) {
        const std::string answer = taker.obey(line) + "\n";
        if (::write(STDOUT_FILENO, answer.data(), answer.size()) < 0) return 1;
      }
      return 0;
    });
  }
  void start_pinning(const std::string& what) { ASSERT_EQ(add_rank().ask(what), "ok"); }

  /// What a new pool of this process is told when it asks for too much.
  [[nodiscard]] std::string refusal(std::size_t bytes = 2000_MiB) const {
    return Taker(files(), root_.path("none")).take(bytes);
  }

  std::list<Child> ranks_;
};

TEST_F(Ranks, OfSixThatGrowAtOnceExactlyThoseThatFitAreServed) {
  for (int rank = 0; rank < 6; ++rank) add_rank();
  for (int round = 0; round < 20; ++round) {
    for (const Child& rank : ranks_) rank.send(concat(280_MiB));
    int served = 0;
    for (const Child& rank : ranks_) served += rank.read_line() == "ok" ? 1 : 0;
    ASSERT_EQ(served, 2);
    for (const Child& rank : ranks_) ASSERT_EQ(rank.ask("release"), "ok");
  }
}

TEST_F(Ranks, AStoppedOneKeepsOnlyItsClaimAndAKilledOneNothing) {
  start_pinning(concat(500_MiB));
  ranks_.back().signal(SIGSTOP);
  EXPECT_EQ(refusal(200_MiB), "ok");
  EXPECT_THAT(refusal(201_MiB), testing::AllOf(HasSubstr("cgroup /job has 200 MiB of room"),
                                               HasSubstr("500 MiB that pools are pinning now")));
  ranks_.back().signal(SIGKILL);
  ranks_.back().finish();
  EXPECT_EQ(refusal(700_MiB), "ok");
}

TEST_F(Ranks, WhatAPinHasMadeSoFarCountsOnce) {
  const auto resident = [&](const std::string& process, std::size_t bytes) {
    root_.write(concat("proc/", process, "/status"),
                concat("RssAnon: 1024 kB\nRssShmem: ", bytes / 1024, " kB\n"));
  };
  resident("self", 50_MiB);
  start_pinning(concat(500_MiB));
  v2("/job", concat(1000_MiB), {.anonymous = 300_MiB, .shared = 150_MiB});
  EXPECT_THAT(refusal(), HasSubstr("has 50 MiB of room")) << "its progress can't be read";
  resident(concat(ranks_.back().pid()), 200_MiB);
  EXPECT_THAT(refusal(), HasSubstr("has 200 MiB of room"));
  ASSERT_EQ(ranks_.back().ask("host_alloc"), "ok");
  v2("/job", concat(1000_MiB), {.anonymous = 300_MiB, .shared = 500_MiB});
  EXPECT_THAT(refusal(), HasSubstr("has 200 MiB of room"));
}

TEST_F(Ranks, FinishedSlabsCountWhereTheKernelsFigureLags) {
  start_pinning(concat(600_MiB));
  ASSERT_EQ(ranks_.back().ask("host_alloc"), "ok");
  EXPECT_THAT(refusal(), HasSubstr("has 400 MiB of room"));
  std::filesystem::remove(root_.path("sys/fs/cgroup/job/memory.current"));
  EXPECT_THAT(refusal(), HasSubstr("has 400 MiB of room"));
}

TEST_F(Ranks, AnIdleOnesVmmSlabsCountUnderALimitThatIsSetLater) {
  v2("/job", "max", {});
  start_pinning(concat(400_MiB));
  ASSERT_EQ(ranks_.back().ask("vmm"), "ok");
  v2("/job", concat(1000_MiB), {.anonymous = 300_MiB});
  EXPECT_THAT(refusal(), HasSubstr("has 300 MiB of room"));
  node(512_GiB, 100_MiB);
  EXPECT_THAT(refusal(), HasSubstr("the node has 100 MiB of room")) << "which does show them";
}

TEST_F(Ranks, OneFileThatAllPinTakesRoomOnce) {
  for (int rank = 0; rank < 3; ++rank) start_pinning(concat(600_MiB, " weights"));
  EXPECT_THAT(refusal(), HasSubstr("has 100 MiB of room"));
  EXPECT_THAT(add_rank().ask(concat(600_MiB, " cache")), HasSubstr("has 100 MiB of room"));
}

TEST_F(Ranks, AnotherCgroupSharesOnlyTheNode) {
  start_pinning(concat(500_MiB));
  v2("/other", concat(1000_MiB), {});
  root_.write("proc/self/cgroup", "0::/other\n");
  EXPECT_THAT(refusal(), HasSubstr("cgroup /other has 1000 MiB of room"));
  node(512_GiB, 800_MiB);
  EXPECT_THAT(refusal(), HasSubstr("the node has 300 MiB of room"));
}

TEST_F(Ranks, ContainersWithTheirOwnProcfsMeetInASharedLedgerFolder) {
  root_.write("ledgers0/nothing", "");
  start_pinning(concat(500_MiB));
  const FakeNode container;
  container.node(512_GiB, 800_MiB);
  EXPECT_THAT(Taker(container.files(), root_.path("ledgers0")).take(1_GiB),
              HasSubstr("the node has 300 MiB of room"));
}

TEST_F(Ranks, OnlyThoseOnTheSameNumaNodeShareIt) {
  for (const int number : {0, 1}) numa_node(number, 8_GiB, 600_MiB);
  cpuset("1");
  start_pinning(concat(200_MiB));
  EXPECT_THAT(refusal(450_MiB), HasSubstr("NUMA node 1, to which the process is bound, has 400"));
  cpuset("0");
  EXPECT_EQ(refusal(450_MiB), "ok");
}

TEST_F(Ranks, AnotherUserWhoMayWriteNothingIsSeen) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  using std::filesystem::perms;
  std::filesystem::permissions(root_.path(), perms::group_exec | perms::others_exec,
                               std::filesystem::perm_options::add);
  const Child& rank = add_rank([] {
    if (::setuid(65534) != 0) ::_exit(1);
  });
  ASSERT_EQ(rank.ask(concat(500_MiB)), "ok");
  EXPECT_THAT(refusal(), HasSubstr("has 200 MiB of room"));
}

TEST_F(Ranks, AForkedChildSeesItsParentsClaimAndDoesNotKeepIt) {
  auto parent = std::make_unique<Taker>(files(), root_.path("none"));
  ASSERT_EQ(parent->take(500_MiB), "ok");
  const Child& child = add_rank();
  EXPECT_THAT(child.ask(concat(1_GiB)), HasSubstr("has 200 MiB of room"));
  parent.reset();
  EXPECT_EQ(child.ask(concat(700_MiB)), "ok");
}

TEST_F(Ranks, AnotherProgramsLockIsNoClaim) {
  const os::File folder = os::File::open(root_.path("sys/fs/cgroup/job"), O_RDONLY);
  ASSERT_TRUE(os::try_lock(folder, {0, 0}, os::Lock::shared)) << "all offsets";
  EXPECT_EQ(refusal(700_MiB), "ok");
}

TEST_F(Ranks, PoolsOfOneProcessShareTheirDescriptorsAndSeeEachOther) {
  const auto descriptors = [] { return os::list_directory("/proc/self/fd").value().size(); };
  std::list<Taker> pools;
  ASSERT_EQ(pools.emplace_back(files(), root_.path()).take(1_MiB), "ok");
  const std::size_t with_one = descriptors();
  while (pools.size() < 500) ASSERT_EQ(pools.emplace_back(files(), root_.path()).take(1_MiB), "ok");
  EXPECT_EQ(descriptors(), with_one);
  EXPECT_THAT(refusal(), HasSubstr("has 200 MiB of room"));
}

/// While it exists, no file can be opened. If `most` is low enough, closing one does not help.
class NoDescriptors {
 public:
  explicit NoDescriptors(rlim_t most) {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit lowered{most, before_.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &lowered);
    while (os::File file = os::File::open("/", O_PATH)) files_.push_back(std::move(file));
  }
  ~NoDescriptors() { ::setrlimit(RLIMIT_NOFILE, &before_); }
  NoDescriptors(const NoDescriptors&) = delete;
  NoDescriptors& operator=(const NoDescriptors&) = delete;

 private:
  rlimit before_{};
  std::vector<os::File> files_;
};

TEST_F(Ranks, AProgramThatHasUsedUpItsDescriptorsStillKnowsItsRoom) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "UBSan needs descriptors of its own to check an object's type";
#endif
  Taker pool(files(), root_.path());
  v2("/job", concat(1000_MiB), {.anonymous = 900_MiB});
  const NoDescriptors none(256);
  EXPECT_THAT(pool.take(101_MiB), HasSubstr("has 100 MiB of room"));
  EXPECT_EQ(pool.take(100_MiB), "ok");
}

TEST_F(Ranks, ALimitThatCannotBeOpenedIsNotTakenForNone) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "UBSan needs descriptors of its own to check an object's type";
#endif
  auto none = std::make_unique<NoDescriptors>(0);
  Taker pool(files(), root_.path());
  const std::string cause = pool.take(4_KiB);
  none.reset();
  EXPECT_THAT(cause, HasSubstr("Too many open files"));
  EXPECT_THAT(pool.take(1_GiB), HasSubstr("cgroup /job has 700 MiB of room"));
}

class RangeNeed : public testing::Test, protected FakeNode {
 protected:
  /// Of untouched memory that has this device, inode and path in maps.
  slabs::Budget::Need need_of(const std::string& file) {
    void* memory = ::mmap(nullptr, 6_MiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const Range pages{round_up(address_of(memory), 2_MiB), 4_MiB};
    std::filesystem::remove(root_.path("proc/self/maps"));
    root_.write("proc/self/maps",
                concat(format_hex(pages.begin), "-", format_hex(pages.end()), " rw-s 0 ", file));
    slabs::Budget::Need need = slabs::need_for_range(pages, files());
    ::munmap(memory, 6_MiB);
    return need;
  }
};

TEST_F(RangeNeed, HugetlbPagesTakeNoRoomThoughUntouched) {
  root_.write("proc/self/mountinfo",
              "40 24 0:39 / /dev/shm rw - tmpfs tmpfs rw\n"
              "41 24 0:40 / /mnt/big rw shared:9 - hugetlbfs none rw,pagesize=2M\n");
  EXPECT_EQ(need_of("00:0f 7 /anon_hugepage (deleted)").in_memory_already, 4_MiB);
  EXPECT_EQ(need_of("00:28 7 /mnt/big/kv").in_memory_already, 4_MiB);
  EXPECT_EQ(need_of("00:27 7 /dev/shm/kv").in_memory_already, 0);

  node(128_GiB, 2_GiB, 100_GiB);
  const Options options;
  slabs::Budget budget(options, files(), root_.path());
  EXPECT_TRUE(std::holds_alternative<slabs::Charge>(budget.take(need_of("00:28 7 /mnt/big/kv"))));
  EXPECT_THAT(std::get<slabs::Shortage>(budget.take(need_of("00:27 7 /dev/shm/kv"))).cause,
              HasSubstr("100 GiB is set aside as hugetlb pages"));
}

TEST_F(RangeNeed, AHugetlbMemfdIsToldFromAnOrdinaryOne) {
  for (const unsigned flags : {0U, MFD_HUGETLB}) {
    const os::File file(::memfd_create("kv", flags));
    if (!file) GTEST_SKIP() << "the kernel has no hugetlb pages";
    void* memory =
        ::mmap(nullptr, 1_GiB, PROT_READ, MAP_SHARED | MAP_NORESERVE, file.descriptor(), 0);
    ASSERT_NE(memory, MAP_FAILED);
    EXPECT_EQ(slabs::need_for_range({address_of(memory), 1_GiB}, {}).in_memory_already,
              flags != 0 ? 1_GiB : 0);
    ::munmap(memory, 1_GiB);
  }
}

TEST_F(RangeNeed, ASharedFileHasTheSameNameAtAnyAddress) {
  const std::string name = need_of("00:27 7 /dev/shm/kv").shared_file;
  EXPECT_EQ(need_of("00:27 7 /elsewhere/kv").shared_file, name);
  EXPECT_NE(need_of("00:27 8 /dev/shm/kv").shared_file, name);
}

}  // namespace
}  // namespace pinledger::test
