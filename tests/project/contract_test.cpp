// What programs and stored files depend on. A fixture here may grow, but no line of it may change.
#include <fcntl.h>

#include <set>
#include <sstream>

#include "exporter/exporter_test.hpp"
#include "ledger/layout.hpp"
#include "os/file_lock.hpp"
#include "support/report.hpp"

namespace pinledger::test {
namespace {

std::string fixture(const std::string& name) {
  return os::read_file(PINLEDGER_SOURCE_DIR "/tests/fixtures/v1/" + name).value();
}

std::set<std::string> lines_of(const std::string& text) {
  std::set<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.insert(line);
  return lines;
}

/// Each as "name label label...".
std::set<std::string> series_names(const std::string& scrape) {
  std::set<std::string> names;
  for (const std::string& line : lines_of(scrape)) {
    if (line.starts_with('#')) continue;
    std::string name = line.substr(0, line.find_first_of("{ "));
    for (std::size_t end = 0; (end = line.find("=\"", end + 1)) != std::string::npos;) {
      const std::size_t begin = line.find_last_of("{,", end) + 1;
      name += concat(" ", line.substr(begin, end - begin));
    }
    names.insert(name);
  }
  return names;
}

/// Every value of the stored report must still be there. Findings are judgements, which may
/// improve.
void expect_kept(const std::string& name, const Json& now) {
  const Json stored = Json::parse(fixture(name)).flatten();
  const Json flat = now.flatten();
  for (const auto& [key, value] : stored.items()) EXPECT_EQ(flat.value(key, Json()), value) << key;
}

class Contract : public testing::Test {
 protected:
  Contract() {
    // The file ends after its current page, since the rest is zeros.
    std::string bytes = fixture("ledger");
    bytes.resize(reinterpret_cast<const ledger::Header*>(bytes.data())->file_bytes());
    root_.write("ledgers/pinledger.7.1", bytes);
    alive_ = os::File::open(root_.path("ledgers/pinledger.7.1"), O_RDWR);
    os::try_lock(alive_, ledger::kLivenessByte, os::Lock::shared);
    root_.write("empty/nothing", "");
  }

  TempDir root_;
  os::File alive_;
  ScopedVariable folder_{"PINLEDGER_DIR", root_.path("ledgers")};
};

TEST_F(Contract, ALedgerOfVersion1GivesTheSameFigures) {
  const auto scrape = run({built("bin/pinledger"), "metrics", "--procfs", root_.path("empty")});
  EXPECT_THAT(lines_of(scrape.output),
              testing::IsSupersetOf(lines_of(fixture("ledger_metrics.txt"))));
  expect_kept("ledger_report.json", json_report({"--watch", "0", "--procfs", root_.path("empty")}));
}

TEST_F(Contract, ARecordOfVersion1OpensWhole) {
  expect_kept("record_report.json",
              json_report({"--from", PINLEDGER_SOURCE_DIR "/tests/fixtures/v1/record"}));
}

TEST_F(Contract, EverySymbolIsStillExported) {
  const auto symbols = run({"nm", "-D", "--defined-only", "-j", built("lib/libpinledger.so")});
  const std::set<std::string> exported = lines_of(symbols.output);
  for (const std::string& symbol : lines_of(fixture("symbols.txt"))) {
    EXPECT_TRUE(exported.contains(symbol)) << symbol;
  }
}

TEST_F(Contract, AProgramBuiltWithTheFirstHeadersRunsAndTakesANewerOption) {
  const auto ending = run({built("bin/built_for_v1")}, {"PINLEDGER_OPTIONS=on_busy_gpu=grow"});
  EXPECT_EQ(ending.status, 0);
  EXPECT_EQ(ending.output,
            "old 7000 67108864 1110 1 1\n"
            "untagged 0 0\nweights 1000 1\nown 0 0\nvector 10 0\n"
            "over_budget\ndevice 777 777\n");
  EXPECT_TRUE(std::filesystem::exists(built("lib/libpinledger.so.0")));
}

TEST_F(Contract, EveryMetricKeepsItsNameAndLabelsAndIsInTheManual) {
  std::filesystem::copy(PINLEDGER_SOURCE_DIR "/tests/fixtures/h100/proc", root_.path("proc"),
                        std::filesystem::copy_options::recursive);
  root_.write("proc/self/mountinfo", "33 23 0:29 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
  root_.write("proc/866/cgroup", "0::/\n");
  root_.write("proc/7/smaps", "1000-2000 rw-p 0 00:00 0\nRss: 4 kB\n");
  for (const char* name : {"max", "current"})
    root_.write(concat("sys/fs/cgroup/memory.", name), "1");
  root_.write("sys/fs/cgroup/memory.stat", "anon 1\n");
  root_.write("sys/fs/cgroup/memory.events", "oom_kill 0\n");
  root_.write("proc/866/numa_maps", "1000 bind:0\n");
  for (const char* node : {"0", "1"}) {
    root_.write(concat("sys/devices/system/node/node", node, "/meminfo"),
                "Node 0 MemTotal: 2 kB\nNode 0 MemFree: 1 kB\n");
  }
  const auto names =
      series_names(run({built("bin/pinledger"), "metrics", "--procfs", root_.path("proc")}).output);
  EXPECT_EQ(names, lines_of(fixture("metrics.txt")));

  const std::string manual = os::read_file(PINLEDGER_SOURCE_DIR "/docs/metrics.md").value();
  for (const std::string& name : names) {
    EXPECT_TRUE(manual.find(concat("`", name.substr(0, name.find(' ')), "`")) != std::string::npos)
        << name;
  }
}

}  // namespace
}  // namespace pinledger::test
