#include "ledger/residency.hpp"

#include <gtest/gtest.h>

#include "ledger/encoding.hpp"

namespace pinledger::ledger {
namespace {

os::Mappings smaps() {
  return os::parse_mappings(
      "10000-20000 rw-s 0 00:01 7 /dev/zero (deleted)\nRss: 48 kB\n"
      "20000-30000 rw-s 0 00:01 8 /dev/zero (deleted)\nRss: 64 kB\n");
}

ledger::Books books_with(os::FileId file) {
  ledger::Books books;
  books.slabs.push_back({.serial = 1, .range = {0x10000, 0x10000}, .file = file});
  return books;
}

TEST(Residency, IsTheKernelsFigureAndNotTheLedgers) {
  const ledger::Books books = books_with(smaps()[0].file);
  EXPECT_EQ(resident_bytes(books, measure(books, smaps(), books)), 48 * 1024);
}

TEST(Residency, AnotherMappingAtTheSameAddressCountsForNothing) {
  const ledger::Books books = books_with(smaps()[1].file);
  EXPECT_EQ(resident_bytes(books, measure(books, smaps(), books)), 0);
}

TEST(Residency, IsAbsentWhenALedgerHasTooManySlabsToList) {
  ledger::Books books = books_with(smaps()[0].file);
  books.slabs.resize(ledger::kMostSlabs + 3, books.slabs[0]);
  const ledger::Books stored = ledger::decode(ledger::encode(books)).value();
  EXPECT_EQ(stored.pool.omitted_slabs, 3);
  EXPECT_EQ(resident_bytes(stored, measure(stored, smaps(), stored)), std::nullopt);
}

TEST(Residency, IsAbsentForASlabThatCameDuringTheReading) {
  const ledger::Books books = books_with(smaps()[0].file);
  EXPECT_EQ(resident_bytes(books, measure({}, smaps(), books)), std::nullopt);
}

}  // namespace
}  // namespace pinledger::ledger
