// The exporter may run as root, and reads what any user can write.
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <list>
#include <random>
#include <thread>

#include "exporter/exporter_test.hpp"
#include "exporter/scraper.hpp"
#include "ledger/writer.hpp"
#include "os/file_lock.hpp"
#include "os/stack.hpp"
#include "support/report.hpp"

namespace pinledger::test {
namespace {

class SimulatedHostile : public ExporterTest {
 protected:
  /// A file that is locked as a living writer's is.
  void plant(const std::string& name, const std::string& bytes) {
    ledgers_.write("pinledger." + name, bytes);
    locks_.push_back(os::File::open(ledgers_.path("pinledger." + name), O_RDWR));
    ASSERT_TRUE(os::try_lock(locks_.back(), ledger::kLivenessByte, os::Lock::shared));
  }

  std::vector<os::File> locks_;
};

TEST_F(SimulatedHostile, WritersKilledAtRandomLeaveNoTornFigureAndNoFile) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  constexpr int kKills = 200;  // a process takes ten times as long to start
#else
  constexpr int kKills = 1000;
#endif
  const std::string pool = concat("victim-", ::getpid(), "-pool");
  const exporter::Scraper scraper({}, ledgers_.path(),
                                  exporter::Scraper::Residency::read_each_time);
  std::atomic<int> samples{0};
  std::jthread scraping([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const std::string scrape = scraper.text();
      const auto sum = [&](const char* metric, const char* label = "") {
        return sum_of(scrape, metric, {pool, label});
      };
      samples += sum("pinledger_pool_bytes") > 0 ? 1 : 0;
      ASSERT_EQ(sum("pinledger_pool_bytes"), sum("pinledger_reserved_bytes"));
      ASSERT_EQ(sum("pinledger_pool_bytes", "\"live"), sum("pinledger_tag_live_bytes"));
    }
  });
  std::mt19937 random(1);
  std::string busy_life = "pool backing=pageable,budget=1M,name=" + pool;
  for (unsigned round = 1; round < 200; ++round)
    busy_life += "\n" + alloc(round * 999) + "\npublish\nfree\ntrim";
  for (int kill = 0; kill < kKills; ++kill) {
    const Child victim({built("bin/puppet")});
    ASSERT_EQ(victim.ask("name victim"), "ok");
    victim.send(concat(busy_life, "\n", alloc(1)));
    // One at least lives until it is seen, however slow the scrapes are.
    ASSERT_TRUE(eventually([&] { return samples > 0; }));
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 8000));
  }
  scraping = {};

  EXPECT_THAT(scraper.text(), testing::Not(HasSubstr(pool)));
  EXPECT_THAT(ledgers_.files(), IsEmpty());
}

TEST_F(SimulatedHostile, BadLedgersAreSkippedCountedAndLeftWhereTheyAre) {
  const Child program({built("bin/puppet")});
  drive(program, {"pool name=honest", alloc(8_MiB)});
  const std::string good = os::read_file(ledgers_.files().at(0)).value();
  std::string newer = good;
  newer[offsetof(ledger::Header, version)] = 9;
  plant("truncated", good.substr(0, 1000));
  plant("garbage", good.substr(0, sizeof(ledger::Header)) +
                       std::string(good.size() - sizeof(ledger::Header), 'x'));
  plant("huge", good);
  std::filesystem::resize_file(ledgers_.path("pinledger.huge"), 1024_GiB);
  plant("newer", newer);
  plant("claims-another-process", good);
  ledgers_.write("pinledger.empty", "");
  ledgers_.link("pinledger.link", ledgers_.path("pinledger.newer"));
  ledgers_.write("pinledger.folder/file", "");
  ASSERT_EQ(::mkfifo(ledgers_.path("pinledger.fifo").c_str(), 0600), 0);

  const std::string scrape = metrics();
  const auto skipped = [&](const char* reason) {
    return sum_of(scrape, "pinledger_ledgers_skipped", {reason}).value();
  };
  EXPECT_GE(skipped("malformed") + skipped("wrong_process"), 5);
  EXPECT_EQ(skipped("newer_version"), 1);
  EXPECT_EQ(skipped("not_a_file"), 3);
  EXPECT_EQ(sum_of(scrape, "pinledger_reserved_bytes", {"honest"}), 8_MiB);
  EXPECT_EQ(ledgers_.files().size(), 10);
  expect_promtool_accepts(scrape);
}

TEST_F(SimulatedHostile, AnIdleProgramOutlivesTheLossOfItsLedgerAndIsSeenAgain) {
  const Child program({built("bin/puppet")});
  drive(program, {"pool name=robbed", alloc(8_MiB)});
  const auto is_seen_whole = [&] {
    const std::string scrape = metrics();
    return sum_of(scrape, "pinledger_reserved_bytes", {"robbed"}) == 8_MiB &&
           sum_of(scrape, "pinledger_ledgers_skipped") == 0;
  };
  std::filesystem::remove(ledgers_.files().at(0));
  ASSERT_TRUE(eventually(is_seen_whole));
  std::filesystem::resize_file(ledgers_.files().at(0), 0);
  EXPECT_TRUE(eventually(is_seen_whole));
  EXPECT_EQ(ledgers_.files().size(), 1);
}

TEST_F(SimulatedHostile, ADeadLedgerIsNotGivenToAProcessThatReusesItsPid) {
  const Child program({built("bin/puppet")});
  drive(program, {"pool name=reused", alloc(8_MiB)});
  ledgers_.write("pinledger.dead", os::read_file(ledgers_.files().at(0)).value());
  EXPECT_EQ(sum_of(metrics(), "pinledger_reserved_bytes", {"reused"}), 8_MiB);
  EXPECT_EQ(ledgers_.files().size(), 1);
}

TEST_F(SimulatedHostile, AModuleThatALedgerNamesIsReadOnlyIfTheProcessRunsIt) {
  std::array<Address, 1> room{};
  const os::CodePlace place = os::CodeFinder().find(os::capture_stack(room)[0]).value();
  std::filesystem::copy(place.module, ledgers_.path("secret"));
  ASSERT_EQ(::mkfifo(ledgers_.path("fifo").c_str(), 0600), 0);
  ledger::Books books;
  books.tags.emplace_back();
  for (const std::string& module : {place.module, ledgers_.path("secret"), ledgers_.path("fifo")}) {
    books.sites.push_back({.stack = std::make_shared<profile::Stack>(
                               1, profile::Frame{module, place.build_id, place.offset})});
  }
  const ledger::Writer writer(ledgers_.path(), books, os::Procfs("/proc"));
  std::vector<bool> named;
  const Json report = json_report({"--watch", "0"});
  for (const Json& process : report["processes"]) {
    if (process["pid"] != ::getpid()) continue;
    for (const Json& site : process["pools"][0]["sites"]) {
      named.push_back(site["stack"].empty() || site["stack"][0].contains("function"));
    }
  }
  EXPECT_THAT(named, ElementsAre(true, false, false));
}

TEST_F(SimulatedHostile, NamesStayTextInJsonAndOnTheTerminal) {
  const std::string name = "a\"\\\x1b[2J\xff\n\xc2\x9b";
  const TempDir records;
  Pool pool({.name = name, .budget = 4_MiB, .sample_every = 1, .record = records.path()});
  const Buffer buffer = pool.allocate(1_MiB, pool.tag(name));
  EXPECT_NE(allocation_error(pool, 8_MiB), "no error");
  const Child program({built("bin/puppet")}, {"HOSTNAME=" + name});
  drive(program, {"name \x1b[2J\xff", "pool"});
  const std::vector<std::vector<std::string>> commands{
      {"metrics"}, {"top"}, {"report", "--watch", "0"}, {"report", "--from", records.path()}};
  for (const std::vector<std::string>& command : commands) {
    const std::string output = run_reader(command).output;
    EXPECT_THAT(output, HasSubstr("x1b[2J")) << command[0];
    EXPECT_EQ(output.find_first_of("\x1b\xff\x9b"), std::string::npos) << command[0];
  }
  EXPECT_EQ(json_report({"--from", records.path()})["records"][0]["pool"], printable(name));
}

TEST_F(SimulatedHostile, SlowClientsDoNotBlockAScrape) {
  const Server server;
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(static_cast<std::uint16_t>(std::stoi(server.address().substr(10))));
  std::vector<os::File> clients;
  for (int count = 0; count < 20; ++count) {
    const int client =
        clients.emplace_back(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)).descriptor();
    ASSERT_EQ(::connect(client, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    ASSERT_EQ(::send(client, "GET /me", 7, 0), 7);
  }
  EXPECT_THAT(server.scrape(), HasSubstr("pinledger_build_info"));
}

TEST_F(SimulatedHostile, AFullOrReadOnlyLedgerFolderCostsOnlyTheMetrics) {
  for (const std::string mount : {"size=64k", "ro"}) {
    const auto inside = [&](const std::string& script) {
      return std::vector<std::string>{
          "unshare", "-rm", "sh", "-c",
          concat("mount -t tmpfs -o ", mount, " tmpfs $PINLEDGER_DIR && ", script)};
    };
    if (run(inside("true")).status != 0) GTEST_SKIP() << "namespaces are not allowed here";
    const auto ending = run(inside(built("bin/c_user") + " && ls $PINLEDGER_DIR | wc -l"));
    EXPECT_EQ(ending.status, 0);
    EXPECT_THAT(ending.output, AllOf(HasSubstr(mount == "ro" ? "Read-only" : "No space left"),
                                     testing::EndsWith("\n0\n")));
  }
}

TEST_F(SimulatedHostile, AProcessThatMayNotBeReadIsCountedAndNothingIsCalledNobodys) {
  const TempDir procfs;
  procfs.write("vmstat", "nr_foll_pin_acquired 500000\nnr_foll_pin_released 0\n");
  procfs.write("7/status", "RssShmem:\t 2000000 kB\nRssFile:\t 90000 kB\n");
  procfs.write("7/maps", "");
  ::chmod(procfs.path("7/maps").c_str(), 0);
  std::vector<std::string> command{built("bin/pinledger"), "metrics", "--procfs", procfs.path()};
  if (::geteuid() == 0)
    command.insert(command.begin(), {"setpriv", "--bounding-set=-all", "--inh-caps=-all"});
  const std::string scrape = run(command).output;
  EXPECT_EQ(sum_of(scrape, "pinledger_unreadable_processes"), 1) << scrape;
  EXPECT_EQ(sum_of(scrape, "pinledger_node_unattributed_bytes"), std::nullopt);
}

TEST_F(SimulatedHostile, PoolsPastTheLimitAreCounted) {
  const TempDir procfs;
  std::list<ledger::Writer> writers;
  ledger::Books books;
  books.stats.reserved_bytes = books.stats.free_bytes = 1;
  while (writers.size() < audit::kMostLedgersPerProcess + 2)
    writers.emplace_back(ledgers_.path(), books, os::Procfs("/proc"));
  const std::string scrape = metrics(procfs.path());
  EXPECT_EQ(sum_of(scrape, "pinledger_ledgers_skipped", {"over_limit"}), 2);
  EXPECT_EQ(sum_of(scrape, "pinledger_node_reserved_bytes"), writers.size());
  expect_promtool_accepts(scrape);
}

}  // namespace
}  // namespace pinledger::test
