// Pools in a process whose surroundings refuse it something.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <thread>

#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

using SimulatedSandbox = SimulatedTest;

TEST_F(SimulatedSandbox, ALedgerThatCannotBeMadeAtFirstIsMadeLater) {
  const ScopedVariable missing("PINLEDGER_DIR", ledgers_.path("late"));
  Pool pool = pool_on_system({});
  const Buffer buffer = pool.allocate(1_MiB);
  EXPECT_THAT(log_.lines(), ElementsAre(HasSubstr("no metrics until one can be made")));
  std::filesystem::create_directory(ledgers_.path("late"));
  pass(std::chrono::seconds(1));
  EXPECT_TRUE(eventually([&] { return !std::filesystem::is_empty(ledgers_.path("late")); }));
}

TEST_F(SimulatedSandbox, ALimitOnTheSizeOfFilesKillsNoProgram) {
  Child puppet({"sh", "-c", "ulimit -f 1024; exec \"$0\"", built("bin/puppet")});
  for (const std::string backing : {"host_alloc", "huge_pages", "pageable"}) {
    EXPECT_EQ(puppet.ask("pool backing=" + backing), "ok");
    EXPECT_EQ(puppet.ask("alloc 8000000"), "ok");
    EXPECT_EQ(puppet.ask("free"), "ok");
  }
  EXPECT_THAT(puppet.ask("pool record=" + ledgers_.path("records")), HasSubstr("File too large"));
  EXPECT_EQ(puppet.finish().status, 0);
}

TEST_F(SimulatedSandbox, ARecordsFoldersAreMade) {
  const Pool pool({.record = ledgers_.path("a/b/c")});
  EXPECT_FALSE(std::filesystem::is_empty(ledgers_.path("a/b/c")));
}

/// As Docker's default profile does, but only for the calling thread.
bool refuse_numa_calls() {
  const auto refuse_if = [](unsigned call, unsigned char calls_after) {
    return sock_filter{BPF_JMP | BPF_JEQ | BPF_K, static_cast<__u8>(calls_after + 1), 0, call};
  };
  std::array rules{sock_filter{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                   refuse_if(SYS_get_mempolicy, 2),
                   refuse_if(SYS_set_mempolicy, 1),
                   refuse_if(SYS_mbind, 0),
                   sock_filter{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
                   sock_filter{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM}};
  const sock_fprog program{rules.size(), rules.data()};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST_F(SimulatedSandbox, RefusedNumaCallsAreNamedAndTheDriverIsNotBlamed) {
  const TempDir sysfs;
  sysfs.write("bus/pci/devices/0000:1b:00.0/numa_node", "0\n");
  sysfs.write("devices/system/node/has_memory", "0-1\n");
  system_.sysfs = sysfs.path();
  Pool placed = pool_on_system({});
  Pool vmm = pool_on_system({.backing = Backing::vmm, .numa = kNumaOff});
  std::thread([&] {
    if (!refuse_numa_calls()) GTEST_SKIP() << "this kernel or sandbox has no seccomp filters";
    EXPECT_EQ(allocation_error(placed, 1_MiB), "no error");
    EXPECT_THAT(log_.lines(), ElementsAre(HasSubstr("--cap-add SYS_NICE")));
    EXPECT_THAT(allocation_error(vmm, 1_MiB),
                AllOf(HasSubstr("--cap-add SYS_NICE"), testing::Not(HasSubstr("535"))));
  }).join();
}

}  // namespace
}  // namespace pinledger::test
