// An H100 node, as tests/fixtures/capture_node.py captured it.
#include <fstream>

#include "exporter/exporter_test.hpp"
#include "exporter/scraper.hpp"
#include "support/report.hpp"

namespace pinledger::test {
namespace {

constexpr const char* kNode = PINLEDGER_SOURCE_DIR "/tests/fixtures/h100";

class CapturedNode : public ExporterTest {
 protected:
  CapturedNode() {
    std::filesystem::copy(kNode, node_.path(), std::filesystem::copy_options::recursive);
  }

  [[nodiscard]] std::string scrape() const { return metrics(node_.path("proc")); }
  [[nodiscard]] Json report() const {
    return json_report({"--watch", "0", "--procfs", node_.path("proc")});
  }
  [[nodiscard]] Json truth() const { return Json::parse(std::ifstream(node_.path("truth.json"))); }
  void end_processes(const std::function<bool(const std::string& name)>& chosen) const {
    for (const auto& entry : std::filesystem::directory_iterator(node_.path("proc"))) {
      const auto name = os::read_file(entry.path() / "comm");
      if (name && chosen(name->substr(0, name->size() - 1))) std::filesystem::remove_all(entry);
    }
  }

  TempDir node_;
};

TEST_F(CapturedNode, GivesTheGoldenScrape) {
  const std::string text = scrape();
  EXPECT_EQ(text, os::read_file(node_.path("metrics.txt")).value_or(""));
  expect_promtool_accepts(text);
}

TEST_F(CapturedNode, EachProgramIsMeasuredToWithin16MiB) {
  const std::string text = scrape();
  const Json programs = truth();
  ASSERT_EQ(programs.size(), 15);
  for (const auto& [pid, program] : programs.items()) {
    const auto measured = sum_of(text, "pinledger_untracked_bytes", {pid_label(std::stoi(pid))});
    ASSERT_EQ(measured.has_value(), program["role"] != "nocuda");
    EXPECT_NEAR(measured.value_or(0), program["pinned"].get<double>(), 16_MiB) << program;
  }
  EXPECT_THAT(text, testing::Not(HasSubstr("pt_data_worker"))) << "counted once, for the parent";
}

TEST_F(CapturedNode, WhatOnlyAChildHoldsIsUnreleasedEvenAfterItsParentHasEnded) {
  EXPECT_THAT(finding_in(report(), "unreleased").dump(),
              HasSubstr("forker (pid 870) freed 512 MiB that its forked child holder (pid 926)"));
  end_processes([](const auto& name) { return name == "forker"; });
  EXPECT_EQ(sum_of(scrape(), "pinledger_unreleased_bytes", {pid_label(926)}), 544_MiB);
}

TEST_F(CapturedNode, AChildThatInheritedTheUvmMappingFromAnOldDriverHasNoContext) {
  const auto cuda_processes = sum_of(scrape(), "pinledger_node_cuda_processes");
  node_.write("proc/926/maps", "10000000-10200000 rw-s 10000000 00:06 110 /dev/nvidia-uvm\n" +
                                   os::read_file(node_.path("proc/926/maps")).value());
  EXPECT_EQ(sum_of(scrape(), "pinledger_node_cuda_processes"), cuda_processes);
  EXPECT_EQ(sum_of(scrape(), "pinledger_unreleased_bytes", {pid_label(870)}), 512_MiB);

  end_processes([](const auto& name) { return name == "forker"; });
  node_.write("proc/driver/nvidia/version",
              "NVRM version: NVIDIA UNIX x86_64 Kernel Module  525.147.05  Wed Oct 25 2023\n");
  node_.write("proc/926/task/926/comm", "holder\n");
  EXPECT_EQ(sum_of(scrape(), "pinledger_unreleased_bytes", {pid_label(926)}), 544_MiB);
  node_.write("proc/926/task/927/comm", "cuda-EvtHandlr\n");
  EXPECT_EQ(sum_of(scrape(), "pinledger_unreleased_bytes", {pid_label(926)}), 0)
      << "it was forked before CUDA started, and has a context of its own";
}

TEST_F(CapturedNode, AProgramThatHasOnlyOpenedTheDriverHoldsNothing) {
  end_processes([](const auto& name) { return name != "holder"; });
  const auto unreleased_with_flags = [&](unsigned flags) {
    node_.write("proc/926/stat",
                concat("926 (a) b) S 1 9 9 0 -1 ", flags, " 0 0 0 0 0 0 0 0 20 0 1 0 1269151 0\n"));
    return sum_of(scrape(), "pinledger_unreleased_bytes");
  };
  EXPECT_EQ(unreleased_with_flags(0x400040), 544_MiB) << "forked";
  EXPECT_EQ(unreleased_with_flags(0x400000), std::nullopt) << "started by exec";
}

TEST_F(CapturedNode, WhatAParentWithoutCudaMapsTooIsTheParents) {
  end_processes([](const auto& name) { return name != "holder"; });
  const std::string shared = "10000000-20000000 rw-s 00000000 00:01 999999 /dev/zero (deleted)\n";
  node_.write("proc/926/maps", shared + "20000000-20001000 rw-s 0 00:05 7 /dev/nvidiactl\n");
  node_.write("proc/926/status", "PPid:\t870\n");
  node_.write("proc/870/maps", shared);
  EXPECT_EQ(sum_of(scrape(), "pinledger_unreleased_bytes"), std::nullopt);
  node_.write("proc/870/maps", "");
  EXPECT_EQ(sum_of(scrape(), "pinledger_unreleased_bytes"), 256_MiB);
}

TEST_F(CapturedNode, WhatAChildMapsAfterItWasFirstSeenIsItsOwn) {
  const exporter::Scraper scraper({.procfs = node_.path("proc")}, ledgers_.path(),
                                  exporter::Scraper::Residency::read_each_time);
  const auto unreleased = [&](unsigned born, const std::string& maps) {
    node_.write("proc/926/stat", concat("926 (holder) S 870 9 9 0 -1 ", 0x400040,
                                        " 0 0 0 0 0 0 0 0 20 0 1 0 ", born, " 0\n"));
    node_.write("proc/926/maps", maps);
    return sum_of(scraper.text(), "pinledger_unreleased_bytes");
  };
  const std::string inherited = os::read_file(node_.path("proc/926/maps")).value();
  const std::string grown =
      "10000000-20000000 rw-s 00000000 00:01 999999 /dev/zero (deleted)\n" + inherited;
  EXPECT_EQ(unreleased(5000, inherited), 512_MiB);
  EXPECT_EQ(unreleased(5000, grown), 512_MiB);
  EXPECT_EQ(unreleased(5000, grown), 512_MiB) << "it is remembered";
  EXPECT_EQ(unreleased(5001, grown), 768_MiB) << "another child with that pid";
}

TEST_F(CapturedNode, AProcessWhoseMainThreadHasEndedIsStillSeen) {
  std::filesystem::rename(node_.path("proc/867"), node_.path("thread"));
  node_.write("proc/867/status", "Threads:\t2\n");
  node_.write("proc/867/maps", "");
  std::filesystem::create_directory(node_.path("proc/867/task"));
  std::filesystem::rename(node_.path("thread"), node_.path("proc/867/task/900"));
  EXPECT_EQ(sum_of(scrape(), "pinledger_untracked_bytes", {pid_label(867)}), 296_MiB);
}

TEST_F(CapturedNode, MemoryUnmappedWhileRegisteredShowsInTheNodesFigure) {
  EXPECT_EQ(sum_of(scrape(), "pinledger_node_unattributed_bytes"), 1_GiB);
}

TEST_F(CapturedNode, PinsThatOutliveEveryCudaProcessAreAProblem) {
  EXPECT_EQ(finding_in(report(), "unattributed")["severity"], "notice");
  end_processes([](const auto& name) { return name != "nocuda"; });
  const std::string text = scrape();
  EXPECT_EQ(sum_of(text, "pinledger_node_unattributed_bytes"),
            sum_of(text, "pinledger_node_pinned_bytes"));
  EXPECT_EQ(finding_in(report(), "unattributed")["severity"], "problem");
}

TEST_F(CapturedNode, PinsOutsideThisContainerAreNoProblem) {
  end_processes([](const auto& name) { return name != "nocuda"; });
  node_.link("proc/1/ns/pid", "pid:[4026532999]");
  EXPECT_EQ(finding_in(report(), "unattributed")["severity"], "notice");
  EXPECT_EQ(sum_of(scrape(), "pinledger_node_unattributed_bytes"), std::nullopt);
}

TEST_F(CapturedNode, PinsOfProcessesThatProcfsHidesAreNoProblem) {
  end_processes([](const auto& name) { return name != "nocuda"; });
  node_.link("proc/self", "872");
  EXPECT_EQ(finding_in(report(), "unattributed")["severity"], "notice");
  EXPECT_EQ(sum_of(scrape(), "pinledger_node_unattributed_bytes"), std::nullopt);
  node_.write("proc/1/maps", "");
  EXPECT_GT(sum_of(scrape(), "pinledger_node_unattributed_bytes"), 1_GiB);
}

TEST_F(CapturedNode, AFileThatEightRanksRegisterIsCountedOnceAndExplained) {
  end_processes([](const auto& name) { return name != "rank"; });
  const std::uint64_t pages = 8 * (256_MiB + 8_MiB) / 4096;
  node_.write("proc/vmstat", concat("nr_foll_pin_acquired ", pages, "\nnr_foll_pin_released 0\n"));
  const std::string text = scrape();
  EXPECT_EQ(sum_of(text, "pinledger_node_shared_file_bytes"), 256_MiB);
  EXPECT_EQ(sum_of(text, "pinledger_node_explained_bytes", {"shared_files"}), 8 * 256_MiB);
  EXPECT_EQ(sum_of(text, "pinledger_node_unattributed_bytes"), 0);
  EXPECT_THAT(report()["findings"], IsEmpty());
}

TEST_F(CapturedNode, RdmaPinsAreExplainedEvenInAProcessWithoutCuda) {
  node_.write("proc/872/status", "VmPin:\t 1048576 kB\n");
  EXPECT_EQ(sum_of(scrape(), "pinledger_node_explained_bytes", {"rdma"}), 1_GiB);
  EXPECT_EQ(sum_of(scrape(), "pinledger_node_unattributed_bytes"), 0);
}

TEST_F(CapturedNode, WorkersOrdinaryMemoryIsNamedAsTheCause) {
  node_.write("proc/self/mountinfo", "33 23 0:29 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
  for (const std::string pid : {"866", "944"})
    node_.write("proc/" + pid + "/cgroup", "0::/slurm/job_42/task_0\n");
  node_.write("proc/944/status", "RssAnon:\t 7000000 kB\n");
  const std::string job = "sys/fs/cgroup/slurm/job_42/";
  node_.write(job + "memory.max", concat(8_GiB));
  node_.write(job + "memory.current", concat(8_GiB - 1_MiB));
  node_.write(job + "memory.events", "oom 3\noom_kill 2\n");
  node_.write(job + "memory.stat",
              concat("anon ", 7600_MiB, "\nshmem ", 400_MiB, "\ninactive_file ", 100_MiB, "\n"));
  EXPECT_THAT(finding_in(report(), "memory_limit").dump(),
              AllOf(HasSubstr("/slurm/job_42 (slurm-42) has only 101 MiB left of 8 GiB"),
                    HasSubstr("Pinned memory is not the cause"),
                    HasSubstr("pt_data_worker (pid 944) has 6.68 GiB")));
  const std::string text = scrape();
  const auto kind = [&](const char* name) {
    return sum_of(text, "pinledger_cgroup_memory_bytes", {name}).value();
  };
  EXPECT_EQ(kind("pinned") + kind("\"shared"), 400_MiB);
  EXPECT_NEAR(kind("pinned"), 306_MiB, 16_MiB);
  EXPECT_EQ(sum_of(text, "pinledger_cgroup_oom_kills_total"), 2);
}

TEST_F(CapturedNode, TopCutsWideNamesToTheirColumn) {
  node_.write("proc/867/comm", "一二三四五六七八九十\n");
  EXPECT_THAT(run({built("bin/pinledger"), "top", "--procfs", node_.path("proc")}).output,
              HasSubstr(" 一二三四五六七~ "));
}

TEST_F(CapturedNode, TopIsPlainAndSortedWhenPiped) {
  const std::string text =
      run({built("bin/pinledger"), "top", "--procfs", node_.path("proc")}).output;
  EXPECT_EQ(text.find('\x1b'), std::string::npos);
  EXPECT_LT(text.find("forker"), text.find("cupy"));
  EXPECT_LT(text.find("cupy"), text.find("idle"));
  EXPECT_THAT(text, HasSubstr("~296.0M"));
}

}  // namespace
}  // namespace pinledger::test
