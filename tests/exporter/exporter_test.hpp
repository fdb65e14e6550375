#pragma once

#include "support/own_procfs.hpp"
#include "support/pool_test.hpp"
#include "support/scrape.hpp"

namespace pinledger::test {

/// Runs the built command against programs on the stand-in driver.
class ExporterTest : public SimulatedTest {
 protected:
  /// Each command must succeed.
  static void drive(const Child& puppet, std::initializer_list<std::string> commands) {
    for (const std::string& command : commands) ASSERT_EQ(puppet.ask(command), "ok") << command;
  }
  static std::string alloc(std::size_t bytes, const std::string& tag = "untagged") {
    return concat("alloc ", bytes, " ", tag);
  }
  static std::string metrics(const std::string& procfs = OwnProcfs().path()) {
    const Child::Ending ending = run_reader({"metrics", "--procfs", procfs});
    EXPECT_EQ(ending.status, 0) << ending.output;
    return ending.output;
  }
  static void expect_promtool_accepts(const std::string& scrape) {
    Child promtool({"promtool", "check", "metrics"});
    promtool.send(scrape);
    const Child::Ending ending = promtool.finish();
    EXPECT_EQ(ending.status, 0) << ending.output;
  }
};

/// `pinledger serve` on a loopback port of its own.
class Server {
 public:
  Server() : url_(child_.read_line()) { url_.erase(0, url_.find("http")); }

  [[nodiscard]] std::string scrape() const {
    procfs_.refresh();
    return run({"curl", "-sS", "--noproxy", "*", url_}).output;
  }
  [[nodiscard]] std::string address() const { return url_.substr(7, url_.rfind('/') - 7); }
  Child& child() { return child_; }

 private:
  OwnProcfs procfs_;
  Child child_{
      {built("bin/pinledger"), "serve", "--listen", "127.0.0.1:0", "--procfs", procfs_.path()}};
  std::string url_;
};

}  // namespace pinledger::test
