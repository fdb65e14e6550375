// What a scrape says.
#include "exporter/exporter_test.hpp"

namespace pinledger::test {
namespace {

using SimulatedMetrics = ExporterTest;

TEST_F(SimulatedMetrics, ShowTheLedgerBesideTheKernel) {
  const Child program({built("bin/puppet")});
  drive(program, {"gpu 2", "pool name=input,budget=1G,leak_age=0", alloc(10_MiB + 1, "loader"),
                  alloc(1_MiB, "kv"), "free"});
  EXPECT_NE(program.ask(alloc(2_GiB)), "ok");
  std::string scrape;
  const auto value = [&](const char* metric, std::vector<std::string> labels = {}) {
    labels.insert(labels.end(), {pid_label(program.pid()), "process=\"puppet\""});
    return sum_of(scrape, metric, labels);
  };
  EXPECT_TRUE(eventually([&] {
    scrape = metrics();
    return value("pinledger_tag_aged_bytes", {"tag=\"loader\""}) == 10_MiB + 1;
  }));
  const auto reserved = value("pinledger_reserved_bytes",
                              {"pool=\"input\"", "device=\"2\"", "backing=\"host_alloc\""});
  EXPECT_GT(reserved, 11_MiB);
  EXPECT_EQ(value("pinledger_os_resident_bytes"), reserved);
  EXPECT_EQ(value("pinledger_pool_bytes"), reserved);
  EXPECT_EQ(value("pinledger_pool_bytes", {"state=\"live\""}), 10_MiB + 1);
  EXPECT_EQ(value("pinledger_pool_bytes", {"state=\"padding\""}), 4095);
  EXPECT_EQ(value("pinledger_pool_bytes", {"state=\"pending\""}), 0);
  EXPECT_EQ(value("pinledger_tag_live_bytes", {"tag=\"kv\""}), 0);
  EXPECT_EQ(value("pinledger_budget_bytes"), 1_GiB);
  EXPECT_EQ(value("pinledger_unreleased_bytes"), 0);
  EXPECT_EQ(value("pinledger_allocations_total"), 2);
  EXPECT_EQ(value("pinledger_allocation_failures_total", {"reason=\"over_budget\""}), 1);
  EXPECT_EQ(value("pinledger_pins_total"), 2);
  EXPECT_GT(value("pinledger_pin_seconds_total"), 0);
  expect_promtool_accepts(scrape);
}

TEST_F(SimulatedMetrics, ShowWhatTheDriverKept) {
  const Child program({built("bin/puppet")}, {"TEST_DRIVER_KEEP=2"});
  drive(program, {"pool", alloc(64_MiB), "free", "trim"});
  const std::string scrape = metrics();
  EXPECT_EQ(sum_of(scrape, "pinledger_unreleased_bytes", {pid_label(program.pid())}), 64_MiB);
  EXPECT_EQ(sum_of(scrape, "pinledger_reserved_bytes", {pid_label(program.pid())}), 0);
}

TEST_F(SimulatedMetrics, AnotherFoldersLedgerIsFoundOnlyThroughAProcessThatProcfsLists) {
  const TempDir elsewhere;
  const OwnProcfs before_it_started;
  const Child program({built("bin/puppet")}, {"PINLEDGER_DIR=" + elsewhere.path()});
  drive(program, {"pool", alloc(8_MiB)});
  EXPECT_EQ(sum_of(metrics(before_it_started.path()), "pinledger_reserved_bytes"), std::nullopt);
  EXPECT_EQ(sum_of(metrics(), "pinledger_reserved_bytes"), 8_MiB);
  const std::string node = run({built("bin/pinledger"), "metrics"}).output;
  EXPECT_EQ(sum_of(node, "pinledger_reserved_bytes", {pid_label(program.pid())}), 8_MiB);
}

TEST_F(SimulatedMetrics, NamesStayText) {
  const Child program({built("bin/puppet")});
  drive(program, {"name a\"\\\x1b[2J\xff", "pool name=缓存", alloc(1, "\xff"), alloc(2, "\\xff"),
                  alloc(4, "x\"} 1"), "publish"});
  const std::string scrape = metrics();
  expect_promtool_accepts(scrape);
  EXPECT_EQ(scrape.find_first_of("\x1b\xff"), std::string::npos);
  EXPECT_EQ(sum_of(scrape, "pinledger_tag_live_bytes", {pid_label(program.pid()), "缓存"}), 7);
}

TEST_F(SimulatedMetrics, WhatCannotBeReadIsAbsentAndFlagged) {
  const Child program({built("bin/puppet")});
  drive(program, {"pool", alloc(8_MiB)});
  const TempDir empty;
  const std::string scrape = metrics(empty.path());
  EXPECT_EQ(sum_of(scrape, "pinledger_reserved_bytes"), 8_MiB);
  EXPECT_EQ(sum_of(scrape, "pinledger_os_resident_bytes"), std::nullopt);
  EXPECT_EQ(sum_of(scrape, "pinledger_os_resident_known"), 0);
  EXPECT_EQ(sum_of(scrape, "pinledger_node_pinned_bytes"), std::nullopt);
  EXPECT_EQ(sum_of(scrape, "pinledger_source_readable", {"pin_counters"}), 0);
}

}  // namespace
}  // namespace pinledger::test
