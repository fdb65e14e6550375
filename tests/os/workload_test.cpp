#include "os/workload.hpp"

#include <gtest/gtest.h>

#include "os/cgroup.hpp"
#include "support/temp_dir.hpp"

namespace pinledger::os {
namespace {

using namespace std::string_literals;

Workload workload_of(const std::string& cgroup, const std::string& environment) {
  const test::TempDir procfs;
  procfs.write("7/environ", environment);
  return find_workload(os::Procfs(procfs.path()), 7, "python", "0::" + cgroup + "\n");
}

TEST(Workload, IsNamedByItsPodJobContainerOrProcess) {
  const std::string id = "0123456789ab" + std::string(52, 'c');
  const Workload pod = workload_of(
      "/kubepods.slice/kubepods-pod6b4c1f0e_1d2a_4c3b_9e8f_0a1b2c3d4e5f.slice/cri-containerd-" +
          id + ".scope",
      "LOCAL_RANK=1\0HOSTNAME=trainer-0\0RANK=9\0"s);
  EXPECT_EQ(pod.name, "trainer-0");
  EXPECT_EQ(pod.pod_uid, "6b4c1f0e-1d2a-4c3b-9e8f-0a1b2c3d4e5f");
  EXPECT_EQ(pod.container_id, id);
  EXPECT_EQ(pod.rank, "9");
  EXPECT_EQ(workload_of("/slurmstepd.scope/job_42/step_0", "SLURM_PROCID=2").name, "slurm-42");
  EXPECT_EQ(workload_of("/docker/" + id, "HOSTNAME=x").name, "container-0123456789ab");
  EXPECT_EQ(workload_of("/user.slice", "HOSTNAME=node\0RANK=secret"s).name, "python");
  EXPECT_EQ(workload_of("/user.slice", "RANK=secret").rank, "");
}

TEST(Workload, ItsCgroupIsFoundFromAnotherCgroupNamespace) {
  const test::TempDir root;
  root.write("proc/5/mountinfo", "33 23 0:29 /../../.. /sys/fs/cgroup ro - cgroup2 cgroup2 rw\n");
  root.link("proc/self", "5");
  root.write("proc/7/cgroup", "0::/../../job/main\n");
  root.write("sys/fs/cgroup/pods/job/main/cgroup.procs", "7\n55\n");
  root.write("sys/fs/cgroup/pods/monitor/exporter/cgroup.procs", "5\n");
  const auto chain = os::CgroupFinder({root.path("proc"), root.path("sys")}).memory_cgroups(7);
  ASSERT_EQ(chain.size(), 4);
  EXPECT_EQ(chain[0].name, "/pods/job/main");
  EXPECT_EQ(chain[0].directory, root.path("sys/fs/cgroup/pods/job/main"));
}

}  // namespace
}  // namespace pinledger::os
