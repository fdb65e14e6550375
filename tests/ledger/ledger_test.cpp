#include <gtest/gtest.h>
#include <sys/stat.h>

#include <fstream>
#include <thread>

#include "ledger/encoding.hpp"
#include "ledger/reader.hpp"
#include "ledger/writer.hpp"
#include "support/temp_dir.hpp"

namespace pinledger::ledger {
namespace {

Books books_of(std::uint64_t number) {
  Books books;
  books.pool.name = Name("pool");
  books.stats.reserved_bytes = number;
  books.tags.assign(1 + number % 50, {.name = Name("tag"), .live_bytes = number});
  books.slabs.push_back({.serial = number, .range = {4096, 8192}, .file = {1, 2}});
  return books;
}

class Ledger : public testing::Test {
 protected:
  static std::optional<Refusal> refusal(const std::string& path) {
    const auto opened = Reader::open(path);
    const auto* found = std::get_if<Refusal>(&opened);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  void overwrite(std::size_t offset, char byte) const {
    std::fstream file(writer_.path(), std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(static_cast<std::streamoff>(offset)).put(byte);
  }

  test::TempDir folder_;
  Writer writer_{folder_.path(), books_of(1), os::Procfs("/proc")};
};

TEST(Encoding, RoundTripsAndSkipsSectionsItDoesNotKnow) {
  const std::string bytes = encode(books_of(7));
  const std::string unknown("\x63\0\0\0\2\0\0\0\1\0\0\0\0\0\0\0ab", 18);
  EXPECT_EQ(encode(decode(unknown + bytes).value()), bytes);
  EXPECT_FALSE(decode(bytes.substr(0, bytes.size() - 1)));
  EXPECT_FALSE(decode(""));
}

TEST_F(Ledger, AReaderNeverSeesTornBooks) {
  const std::jthread writing([&](const std::stop_token& stop) {
    for (std::uint64_t number = 2; !stop.stop_requested(); ++number) {
      writer_.write(books_of(number));
    }
  });
  const Reader reader = std::get<Reader>(Reader::open(writer_.path()));
  for (std::uint64_t changes = 0, last = 0; changes < 300;) {
    const Books books = reader.read().value();
    ASSERT_EQ(encode(books), encode(books_of(books.stats.reserved_bytes)));
    changes += std::exchange(last, books.stats.reserved_bytes) != last ? 1U : 0U;
  }
}

TEST_F(Ledger, OnlyADeadLedgerIsEverRemoved) {
  folder_.write("pinledger.dead", os::read_file(writer_.path()).value());
  folder_.write("pinledger.notes", std::string(100, 'x'));
  folder_.link("pinledger.link", folder_.path("pinledger.dead"));
  ASSERT_EQ(::mkfifo(folder_.path("pinledger.fifo").c_str(), 0600), 0);
  EXPECT_EQ(refusal(folder_.path("pinledger.notes")), Refusal::malformed);
  EXPECT_EQ(refusal(folder_.path("pinledger.link")), Refusal::not_a_file);
  EXPECT_EQ(refusal(folder_.path("pinledger.fifo")), Refusal::not_a_file);
  for (const std::string& path : folder_.files()) {
    EXPECT_EQ(remove_if_dead(path), path.ends_with("dead")) << path;
  }
  EXPECT_EQ(folder_.files().size(), 4);
}

TEST_F(Ledger, ANewerVersionIsRefused) {
  overwrite(offsetof(Header, version), 2);
  EXPECT_EQ(refusal(writer_.path()), Refusal::newer_version);
}

TEST_F(Ledger, DamagedOrTruncatedBooksAreNotReturned) {
  const Reader reader = std::get<Reader>(Reader::open(writer_.path()));
  overwrite(sizeof(Header) + 100, 'x');
  EXPECT_FALSE(reader.read());
  std::filesystem::resize_file(writer_.path(), 100);
  EXPECT_FALSE(reader.read());
  EXPECT_EQ(refusal(writer_.path()), Refusal::malformed);
}

TEST_F(Ledger, AFileThatIsRemovedOrResizedIsReplaced) {
  std::uint64_t number = 1;
  const auto expect_one_good_file = [&] {
    for (int writes = 0; writes < 2; ++writes) {
      writer_.write(books_of(++number));
      ASSERT_EQ(folder_.files(), std::vector{writer_.path()});
      const Reader reader = std::get<Reader>(Reader::open(writer_.path()));
      EXPECT_EQ(reader.read().value().stats.reserved_bytes, number);
    }
  };
  std::filesystem::remove(writer_.path());
  expect_one_good_file();
  for (const std::uintmax_t bytes : {0U, 1000U, 1U << 30U}) {
    std::filesystem::resize_file(writer_.path(), bytes);
    expect_one_good_file();
  }
  std::filesystem::remove_all(folder_.path());
  writer_.write(books_of(++number));
  std::filesystem::create_directory(folder_.path());
  expect_one_good_file();
}

}  // namespace
}  // namespace pinledger::ledger
