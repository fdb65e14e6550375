#include "os/memory.hpp"

#include <gtest/gtest.h>

#include "pinledger/units.hpp"
#include "support/temp_dir.hpp"

namespace pinledger::os {
namespace {

TEST(HugePages, HaveTheSizeThatTheKernelGives) {
  const test::TempDir sysfs;
  EXPECT_EQ(huge_page_size(sysfs.path()), page_size() * (page_size() / 8));
  sysfs.write("kernel/mm/transparent_hugepage/hpage_pmd_size", "536870912\n");
  EXPECT_EQ(huge_page_size(sysfs.path()), 512_MiB) << "as on Arm with pages of 64 KiB";
}

}  // namespace
}  // namespace pinledger::os
