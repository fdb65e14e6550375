// The report and the metrics see the same room as a pool.
#include "audit/finding.hpp"
#include "audit/survey_steps.hpp"
#include "exporter/exporter_test.hpp"
#include "support/fake_node.hpp"
#include "support/report.hpp"

namespace pinledger::test {
namespace {

class RoomReport : public ExporterTest, protected FakeNode {
 protected:
  RoomReport() {
    root_.write("proc/7/maps", "1000-2000 rw-s 0 00:05 7 /dev/nvidia-uvm\n");
    root_.write("proc/7/comm", "trainer\n");
    root_.write("proc/7/cgroup", "0::/job/rank\n");
  }
  [[nodiscard]] std::string finding() const {
    return finding_in(json_report({"--watch", "0", "--procfs", files().procfs}), "memory_limit")
        .dump();
  }
  [[nodiscard]] auto metric(const std::string& name) const {
    return sum_of(metrics(files().procfs), name);
  }
};

TEST_F(RoomReport, MemoryHighIsALimit) {
  v2("/job/rank", "max", {.anonymous = 2000_MiB});
  root_.write("sys/fs/cgroup/job/rank/memory.high", concat(2_GiB));
  EXPECT_THAT(finding(), AllOf(HasSubstr("only 48 MiB left of 2 GiB"), HasSubstr("memory.high")));
  EXPECT_EQ(metric("pinledger_cgroup_limit_bytes"), 2_GiB);
  EXPECT_EQ(metric("pinledger_cgroup_room_bytes"), 48_MiB);
}

TEST_F(RoomReport, AFullParentLeavesNoRoomUnderALowerLimit) {
  v2("/job/rank", concat(2_GiB), {});
  v2("/job", concat(8_GiB), {.anonymous = 8_GiB - 100_MiB});
  EXPECT_THAT(finding(), HasSubstr("only 100 MiB left of 2 GiB, because cgroup /job above it"));
  EXPECT_EQ(metric("pinledger_cgroup_room_bytes"), 100_MiB);
}

TEST_F(RoomReport, VmmSlabsTakeRoomThoughTheCgroupDoesNotShowThem) {
  v2("/job/rank", concat(1000_MiB), {.anonymous = 100_MiB});
  audit::Survey survey;
  audit::Process& process = survey.processes.emplace_back();
  process.membership = "0::/job/rank\n";
  process.ledgers.emplace_back().books.pool.reserved_by_backing.at(
      static_cast<std::size_t>(Backing::vmm)) = 850_MiB;
  audit::add_limits(files(), survey);
  EXPECT_EQ(survey.cgroups.at(0).room, 50_MiB);
  audit::Findings findings;
  audit::examine_limits({survey}, files(), findings);
  EXPECT_THAT(findings.at(0).summary, HasSubstr("pinned memory is the largest part"));
}

TEST_F(RoomReport, AFullNumaNodeIsNamedOnlyIfAProcessIsBoundToIt) {
  numa_node(0, 256_GiB, 200_GiB);
  numa_node(1, 256_GiB, 3_GiB, 1_GiB);
  root_.write("proc/7/numa_maps", "400000 prefer:1 file=/bin/trainer mapped=1\n");
  EXPECT_EQ(finding(), "null");
  EXPECT_EQ(metric("pinledger_numa_room_bytes"), std::nullopt);
  root_.write("proc/7/numa_maps", "400000 bind=static:1 file=/bin/trainer mapped=1\n");
  EXPECT_THAT(finding(), AllOf(HasSubstr("NUMA node 1, which has only 4 GiB left of 256 GiB"),
                               HasSubstr("trainer (pid 7")));
  root_.write("proc/7/numa_maps", "");
  cpuset("1", "7");
  EXPECT_EQ(metric("pinledger_numa_room_bytes"), 4_GiB);
}

TEST_F(RoomReport, ZfsCacheAboveItsMinimumIsRoom) {
  node(128_GiB, 2_GiB);
  EXPECT_THAT(finding(), HasSubstr("The node has only 2 GiB left"));
  zfs(94_GiB, 4_GiB);
  EXPECT_EQ(finding(), "null");
  EXPECT_EQ(metric("pinledger_node_available_bytes"), 92_GiB);
}

TEST_F(RoomReport, TheHugetlbPoolIsNamedWhenOrdinaryMemoryRunsShort) {
  node(128_GiB, 20_GiB, 100_GiB);
  EXPECT_EQ(finding(), "null");
  node(128_GiB, 2_GiB, 100_GiB);
  EXPECT_THAT(finding(), HasSubstr("The cause is the hugetlb pool: 100 GiB is set aside"));
  EXPECT_EQ(metric("pinledger_node_hugetlb_bytes"), 100_GiB);
}

}  // namespace
}  // namespace pinledger::test
