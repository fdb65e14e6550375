#include <prometheus/text_serializer.h>
#include <unistd.h>

#include "pinledger/prometheus.hpp"
#include "support/pool_test.hpp"
#include "support/scrape.hpp"

namespace pinledger::test {
namespace {

using Collector = AnyDriverTest;

bool other_threads_are_waiting() {
  const std::vector<std::string> threads = os::list_directory("/proc/self/task").value();
  return std::ranges::all_of(threads, [](const std::string& thread) {
    const std::string status = os::read_file("/proc/self/task/" + thread + "/status").value_or("");
    return std::stoi(thread) == ::gettid() || status.find("State:\tS") != std::string::npos;
  });
}

TEST_F(Collector, PublishesItsOwnProcessAloneAndLeavesTheLedgersAlive) {
  const Child other([] {
    Pool pool({.backing = Backing::pageable});
    const Buffer block = pool.allocate(700, pool.tag("shared"));
    pool.publish();
    static_cast<void>(::write(STDOUT_FILENO, "ready\n", 6) == 6);
    wait_for_end_of_input();
    return 0;
  });
  ASSERT_EQ(other.read_line(), "ready");
  Pool pool;
  const Buffer block = pool.allocate(5000, pool.tag("shared"));
  pool.publish();

  const std::string own = prometheus::TextSerializer().Serialize(make_collector()->Collect());
  EXPECT_EQ(sum_of(own, "pinledger_tag_live_bytes"), 5000);
  const std::string node = run({built("bin/pinledger"), "metrics"}).output;
  EXPECT_EQ(sum_of(node, "pinledger_tag_live_bytes", {pid_label(::getpid())}), 5000);
  EXPECT_EQ(sum_of(node, "pinledger_tag_live_bytes", {pid_label(other.pid())}), 700);
}

TEST_F(Collector, PublishesAForkedChildsOwnPoolsThere) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "the sanitizers can't start a thread after a fork beside other threads";
#endif
  Pool parents({.backing = Backing::pageable});
  const Buffer block = parents.allocate(5000);
  parents.publish();
  auto collector = make_collector();
  const auto scrape = [&] { return prometheus::TextSerializer().Serialize(collector->Collect()); };
  ASSERT_EQ(sum_of(scrape(), "pinledger_tag_live_bytes"), 5000);

  Child child([&] {
    ::alarm(40);
    Pool pool({.backing = Backing::pageable});
    const Buffer own = pool.allocate(700);
    pool.publish();
    if (sum_of(scrape(), "pinledger_tag_live_bytes", {pid_label(::getpid())}) != 700) return 1;
    if (!eventually([&] { return sum_of(scrape(), "pinledger_os_resident_known") == 1; })) return 2;
    collector.reset();
    return 0;
  });
  EXPECT_EQ(child.finish().status, 0);
  EXPECT_EQ(sum_of(scrape(), "pinledger_tag_live_bytes"), 5000);
}

TEST_F(Collector, CanBeDroppedInAForkedChild) {
  auto collector = make_collector();
  ASSERT_TRUE(eventually(other_threads_are_waiting));
  Child child([&] {
    ::alarm(10);
    collector.reset();
    return 0;
  });
  EXPECT_EQ(child.finish().status, 0);
}

}  // namespace
}  // namespace pinledger::test
