#include "os/procfs.hpp"

#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "os/memory.hpp"
#include "support/child.hpp"
#include "support/temp_dir.hpp"

namespace pinledger::os {
namespace {

TEST(Mappings, TakeSizesFromSmapsAndKeepSpacesInPaths) {
  const Mappings mappings = parse_mappings(
      "1000-5000 rw-s 00002000 00:01 77      /dev/zero (deleted)\n"
      "Rss:    12 kB\n"
      "Private_Hugetlb:  4 kB\n"
      "VmFlags: rd wr sh\n"
      "nonsense\n"
      "Rss:  999 kB\n"
      "5000-6000 r-xp 00000000 00:00 0\n");
  ASSERT_EQ(mappings.size(), 2);
  EXPECT_EQ(mappings[0].range, (Range{0x1000, 0x4000}));
  EXPECT_TRUE(mappings[0].shared && mappings[0].writable && mappings[1].executable);
  EXPECT_EQ(mappings[0].offset, 0x2000);
  EXPECT_EQ(mappings[0].file.inode, 77);
  EXPECT_EQ(mappings[0].path, "/dev/zero (deleted)");
  EXPECT_EQ(mappings[0].resident_bytes, 16384);
  EXPECT_EQ(mappings[1].resident_bytes, std::nullopt);
}

TEST(Mappings, AReusedAddressIsAnotherFile) {
  const Mappings before = parse_mappings("1000-5000 rw-s 0 00:01 77 /dev/zero (deleted)\n");
  const Mappings after = parse_mappings("1000-5000 rw-s 0 00:01 78 /dev/zero (deleted)\n");
  EXPECT_TRUE(maps_file(before, {0x4000, 0x2000}, before[0].file));
  EXPECT_FALSE(maps_file(before, {0x5000, 0x2000}, before[0].file));
  EXPECT_FALSE(maps_file(after, before[0].range, before[0].file));
}

TEST(Procfs, AProcessIsReadThroughAnotherThreadOnceItsMainOneHasEnded) {
  const test::Child child([] {
    std::thread([] {
      test::wait_for_end_of_input();
      ::_exit(0);
    }).detach();
    return static_cast<int>(::syscall(SYS_exit, 0));
  });
  const Procfs procfs("/proc");
  ASSERT_TRUE(test::eventually([&] { return !status_of(procfs.path(child.pid(), "root/.")); }));
  EXPECT_FALSE(procfs.resident_mappings(child.pid()).value().empty());
  EXPECT_EQ(procfs.read_of_living_thread(child.pid(), "environ"), procfs.read(kSelf, "environ"));
  EXPECT_EQ(status_of(procfs.root_of(child.pid()) + "/dev").value().id,
            status_of("/dev").value().id);
}

TEST(Procfs, PinCountersAreInBytesAndAbsentIfEitherIs) {
  const test::TempDir root;
  root.write("vmstat", "nr_foll_pin_acquired 7\n");
  EXPECT_FALSE(Procfs(root.path()).pin_counters());
  root.write("vmstat", "nr_foll_pin_acquired 7\nnr_foll_pin_released 2\n");
  EXPECT_EQ(Procfs(root.path()).pin_counters().value().released, 2 * page_size());
}

}  // namespace
}  // namespace pinledger::os
