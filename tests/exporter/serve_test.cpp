// The command, as a server.
#include <csignal>

#include "exporter/exporter_test.hpp"

namespace pinledger::test {
namespace {

using SimulatedServe = ExporterTest;

TEST_F(SimulatedServe, AKilledProcessIsGoneAtTheNextScrapeWithItsLedger) {
  Server server;
  Child program({built("bin/puppet")});
  drive(program, {"pool", alloc(16_MiB)});
  const std::string pid = pid_label(program.pid());
  std::string scrape;
  EXPECT_TRUE(eventually([&] {
    scrape = server.scrape();
    return sum_of(scrape, "pinledger_os_resident_bytes", {pid}) == 16_MiB;
  }));
  expect_promtool_accepts(scrape);

  program.signal(SIGKILL);
  program.finish();
  EXPECT_EQ(ledgers_.files().size(), 1);
  scrape = server.scrape();
  EXPECT_THAT(scrape, testing::Not(HasSubstr(pid)));
  EXPECT_EQ(sum_of(scrape, "pinledger_ledgers_removed_total"), 1);
  EXPECT_THAT(ledgers_.files(), IsEmpty());

  server.child().signal(SIGTERM);
  EXPECT_EQ(server.child().finish().status, 0);
}

TEST_F(SimulatedServe, AStoppedProcessKeepsItsLastFigures) {
  const Server server;
  const Child program({built("bin/puppet")});
  drive(program, {"pool", alloc(16_MiB)});
  program.signal(SIGSTOP);
  EXPECT_EQ(sum_of(server.scrape(), "pinledger_reserved_bytes", {pid_label(program.pid())}),
            16_MiB);
}

TEST_F(SimulatedServe, NamesALeakingLineFromDebugInformation) {
  const Server server;
  const Child leaky({built("bin/leaky_loader")}, {"PINLEDGER_OPTIONS=leak_age=600ms"});
  const std::string place = leaky.read_line();
  std::string scrape;
  EXPECT_TRUE(eventually([&] {
    scrape = server.scrape();
    return scrape.starts_with("curl: ") || scrape.find(place) != std::string::npos;
  }));
  EXPECT_GT(sum_of(scrape, "pinledger_leaked_bytes", {pid_label(leaky.pid()), place}), 0) << scrape;
}

TEST_F(SimulatedServe, ABadAddressIsExplained) {
  const Server server;
  const auto serve_on = [](const std::string& address) {
    const Child::Ending ending = run({built("bin/pinledger"), "serve", "--listen", address});
    EXPECT_EQ(ending.status, 1);
    return ending.output;
  };
  EXPECT_THAT(serve_on(server.address()), HasSubstr("already in use"));
  EXPECT_THAT(serve_on("127.0.0.1:99999"), HasSubstr("write HOST:PORT"));
}

}  // namespace
}  // namespace pinledger::test
