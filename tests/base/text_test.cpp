#include "base/text.hpp"

#include <gtest/gtest.h>

namespace pinledger {
namespace {

TEST(Text, BytesAreWholeWhereTheyCanBe) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1024), "1 KiB");
  EXPECT_EQ(format_bytes(std::uint64_t{3} << 29U), "1.50 GiB");
  EXPECT_EQ(format_bytes((std::uint64_t{1} << 30U) + 1), "1.00 GiB");
  EXPECT_EQ(format_bytes(UINT64_MAX), "16.00 EiB");
}

TEST(Text, PrintableKeepsUtf8AndEscapesTheRest) {
  EXPECT_EQ(printable("naïve 缓存 🙂 \"q\""), "naïve 缓存 🙂 \"q\"");
  EXPECT_EQ(printable("a\n\x1b[2J\x7f"), "a\\x0a\\x1b[2J\\x7f");
  EXPECT_EQ(printable("\xff\xc0\xaf"), "\\xff\\xc0\\xaf");
  EXPECT_EQ(printable("\xe7\xbc"), "\\xe7\\xbc") << "cut short";
  EXPECT_EQ(printable("\xed\xa0\x80"), "\\xed\\xa0\\x80") << "a surrogate";
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b") << "a control that terminals obey";
}

}  // namespace
}  // namespace pinledger
