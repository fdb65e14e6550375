// What the audit says about slabs of shared huge pages, and about where slabs lie.
#include "exporter/exporter_test.hpp"
#include "os/huge_pages.hpp"
#include "support/report.hpp"

namespace pinledger::test {
namespace {

using SimulatedBackingReport = ExporterTest;

TEST_F(SimulatedBackingReport, SharedHugePagesAreThePoolsAndNotUntracked) {
  const Child program({built("bin/puppet")});
  drive(program, {"pool backing=huge_pages,fork=share", alloc(16_MiB)});
  const std::string scrape = metrics();
  const std::string pid = pid_label(program.pid());
  EXPECT_EQ(sum_of(scrape, "pinledger_reserved_bytes", {pid, "backing=\"huge_pages\""}), 16_MiB);
  EXPECT_EQ(sum_of(scrape, "pinledger_os_resident_bytes", {pid}), 16_MiB);
  EXPECT_EQ(sum_of(scrape, "pinledger_untracked_bytes", {pid}), 0);
}

TEST_F(SimulatedBackingReport, ASlabOfAnySizeThatAChildHoldsIsUnreleasedOnce) {
  const Child program({built("bin/puppet")});
  drive(program, {"gpu 0", "pool backing=huge_pages,fork=share,budget=2M", alloc(2_MiB), "fork"});
  const std::string pid = pid_label(program.pid());
  EXPECT_EQ(sum_of(metrics(), "pinledger_unreleased_bytes", {pid}), 0);
  drive(program, {"free", "pool name=next"});
  const std::string scrape = metrics();
  EXPECT_EQ(sum_of(scrape, "pinledger_unreleased_bytes", {pid}), 2_MiB);
  EXPECT_EQ(sum_of(scrape, "pinledger_unreleased_by_holder_bytes", {pid}), 2_MiB);
}

TEST_F(SimulatedBackingReport, ARegionThatRanksShareCountsOnceOnTheNode) {
  const std::array ranks{Child({built("bin/puppet")}), Child({built("bin/puppet")})};
  for (const Child& rank : ranks) drive(rank, {"pool", concat("region ", 16_MiB, " name=kv")});
  const std::string scrape = metrics();
  EXPECT_EQ(sum_of(scrape, "pinledger_reserved_bytes"), 32_MiB);
  EXPECT_EQ(sum_of(scrape, "pinledger_node_reserved_bytes"), 16_MiB);
  EXPECT_EQ(sum_of(scrape, "pinledger_untracked_bytes"), 0);
}

TEST_F(SimulatedBackingReport, AReleasedRegionThatAChildMapsIsUnreleased) {
  const Child program({built("bin/puppet")});
  drive(program, {"gpu 0", "pool fork=share", concat("region ", 16_MiB, " "), "fork",
                  concat("region ", 2_MiB, " ")});
  EXPECT_EQ(sum_of(metrics(), "pinledger_unreleased_bytes", {pid_label(program.pid())}), 16_MiB);
}

TEST_F(SimulatedBackingReport, APoolOnAnotherNodeThanItsGpuIsReported) {
  const TempDir sysfs;
  sysfs.write("devices/system/node/has_memory", "0-9\n");
  sysfs.write("bus/pci/devices/0000:1b:00.0/numa_node", "9\n");
  system_.sysfs = sysfs.path();
  // The stand-in records the node that vmm asks for, whatever nodes this machine has.
  Pool pool = pool_on_system({.device = 0, .backing = Backing::vmm, .numa = 0});
  pool.reserve(32_MiB);
  const std::string scrape = metrics();
  EXPECT_EQ(sum_of(scrape, "pinledger_numa_bytes", {"numa_node=\"0\""}), 32_MiB);
  EXPECT_EQ(sum_of(scrape, "pinledger_far_from_gpu_bytes"), 32_MiB);
  const Json finding = finding_in(json_report({"--watch", "0"}), "far_from_gpu");
  EXPECT_EQ(finding.at("evidence"), Json({"GPU 0 is on NUMA node 9", "32 MiB is on node 0"}));
}

TEST_F(SimulatedBackingReport, APoolNearItsGpuIsNotReported) {
  const TempDir sysfs;
  sysfs.write("devices/system/node/has_memory", "0-9\n");
  sysfs.write("bus/pci/devices/0000:1b:00.0/numa_node", "9\n");
  system_.sysfs = sysfs.path();
  Pool pool = pool_on_system({.device = 0, .backing = Backing::vmm});
  pool.reserve(32_MiB);
  EXPECT_EQ(sum_of(metrics(), "pinledger_far_from_gpu_bytes"), 0);
  EXPECT_TRUE(finding_in(json_report({"--watch", "0"}), "far_from_gpu").is_null());
}

TEST_F(SimulatedBackingReport, DoctorSaysWhatAutoPicksAndWhy) {
  const TempDir sysfs;
  EXPECT_THAT(run({built("bin/pinledger"), "doctor", "--sysfs", sysfs.path()}).output,
              testing::ContainsRegex("warning +auto +picks host_alloc.* no transparent huge"));
  if (const auto cause = os::why_no_shared_huge_pages("/sys")) GTEST_SKIP() << *cause;
  EXPECT_THAT(run({built("bin/pinledger"), "doctor"}).output,
              testing::ContainsRegex("ok +auto +picks huge_pages, since .* gone after"));
}

}  // namespace
}  // namespace pinledger::test
