#include "profile/stack_table.hpp"

#include <gtest/gtest.h>

#include <pinledger/units.hpp>

namespace pinledger::profile {
namespace {

TEST(StackTable, AFullTableForgetsOnlyOriginsThatHaveLongHadNoBlocks) {
  StackTable table;
  // One stack, whose intervals fill the table.
  const auto intern_until_full = [&](std::uint64_t interval) {
    std::uint64_t count = 0;
    while (table.intern_caller(interval + count) != 0) ++count;
    return count;
  };
  const std::uint64_t room = intern_until_full(1);
  std::vector<bool> in_use(room + 1);
  in_use[5] = true;
  table.sweep(in_use);
  EXPECT_EQ(intern_until_full(1_GiB), 0) << "a block may be about to get one of them";
  for (int second = 0; second < 60; ++second) table.sweep(in_use);
  EXPECT_EQ(intern_until_full(1_GiB), room - 1);
  EXPECT_EQ(table.interval_of(5), 5);
}

}  // namespace
}  // namespace pinledger::profile
