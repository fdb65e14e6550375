#include "ledger/encoding.hpp"

#include <unistd.h>

#include <bit>
#include <boost/crc.hpp>
#include <cstring>
#include <span>
#include <type_traits>

#include "ledger/site_tables.hpp"

namespace pinledger::ledger {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(void*) == 8);

enum class Kind : std::uint32_t {
  pool = 1,
  stats = 2,
  tags = 3,
  slabs = 4,
  sites = 5,
  frames = 6,
  text = 7,
  process = 8,
  history = 9,
};

struct Heading {
  Kind kind;
  std::uint32_t row_bytes;
  std::uint64_t count;
};

template <class Row>
void append(std::string& bytes, Kind kind, std::span<const Row> rows, std::size_t most = 1) {
  static_assert(std::has_unique_object_representations_v<Row>, "padding would leak memory");
  rows = rows.first(std::min(rows.size(), most));
  if (rows.empty()) return;
  const Heading heading{kind, sizeof(Row), rows.size()};
  bytes.append(reinterpret_cast<const char*>(&heading), sizeof heading);
  bytes.append(reinterpret_cast<const char*>(rows.data()), rows.size_bytes());
}

template <class Row>
Row read_row(std::string_view bytes) {
  Row row{};
  std::memcpy(static_cast<void*>(&row), bytes.data(), std::min(bytes.size(), sizeof row));
  return row;
}

struct Section {
  Heading heading;
  std::string_view body;

  template <class Row>
  [[nodiscard]] bool read(std::vector<Row>& out, std::size_t most) const {
    if (!out.empty() || heading.count > most) return false;
    out.reserve(heading.count);
    for (std::size_t at = 0; at < body.size(); at += heading.row_bytes) {
      out.push_back(read_row<Row>(body.substr(at, heading.row_bytes)));
    }
    return true;
  }
  template <class Row>
  [[nodiscard]] bool read(std::optional<Row>& out) const {
    out = read_row<Row>(body);
    return heading.count == 1;
  }
};

std::optional<Section> take_section(std::string_view& bytes) {
  if (bytes.size() < sizeof(Heading)) return std::nullopt;
  const auto heading = read_row<Heading>(bytes);
  bytes.remove_prefix(sizeof heading);
  if (heading.row_bytes == 0 || heading.count > bytes.size() / heading.row_bytes) {
    return std::nullopt;
  }
  const Section section{heading, bytes.substr(0, heading.count * heading.row_bytes)};
  bytes.remove_prefix(section.body.size());
  return section;
}

/// If not all fit, the unreleased go first: no total says what keeps them, or on which backing.
void append_slabs(std::string& bytes, const std::vector<SlabRow>& slabs) {
  if (slabs.size() <= kMostSlabs) return append<SlabRow>(bytes, Kind::slabs, slabs, kMostSlabs);
  std::vector<SlabRow> ordered = slabs;
  std::stable_partition(ordered.begin(), ordered.end(),
                        [](const SlabRow& slab) { return slab.state != SlabRow::State::reserved; });
  append<SlabRow>(bytes, Kind::slabs, ordered, kMostSlabs);
}

}  // namespace

std::string encode(const Books& books) {
  std::string bytes;
  PoolRow pool = books.pool;
  pool.omitted_slabs += minus_or_zero(books.slabs.size(), kMostSlabs);
  pool.omitted_sites += minus_or_zero(books.sites.size(), profile::kMostSites);
  append<PoolRow>(bytes, Kind::pool, {&pool, 1});
  append<Stats>(bytes, Kind::stats, {&books.stats, 1});
  append<TagRow>(bytes, Kind::tags, books.tags, kMostTags);
  append_slabs(bytes, books.slabs);
  const SiteTables tables = flatten(books.sites);
  append<SiteRow>(bytes, Kind::sites, tables.sites, profile::kMostSites);
  append<FrameRow>(bytes, Kind::frames, tables.frames, SiteTables::kMostFrameRows);
  append<char>(bytes, Kind::text, tables.text, SiteTables::kMostText);
  if (books.process) append<ProcessRow>(bytes, Kind::process, {&*books.process, 1});
  append<Moment>(bytes, Kind::history, books.history, kMostMoments);
  return bytes;
}

std::size_t largest_encoding(FileKind kind) {
  constexpr auto kSections = static_cast<std::size_t>(Kind::history);
  const std::size_t of_a_record = sizeof(ProcessRow) + kMostMoments * sizeof(Moment);
  return kSections * sizeof(Heading) + sizeof(PoolRow) + sizeof(Stats) +
         kMostTags * sizeof(TagRow) + kMostSlabs * sizeof(SlabRow) +
         profile::kMostSites * sizeof(SiteRow) + SiteTables::kMostFrameRows * sizeof(FrameRow) +
         SiteTables::kMostText + (kind == FileKind::record ? of_a_record : 0);
}

std::optional<Books> decode(std::string_view bytes, Detail detail) {
  Books books;
  std::optional<PoolRow> pool;
  std::optional<Stats> stats;
  SiteTables tables;
  const auto read = [&](const Section& section) {
    switch (section.heading.kind) {
      case Kind::pool:
        return section.read(pool);
      case Kind::stats:
        return section.read(stats);
      case Kind::tags:
        return section.read(books.tags, kMostTags);
      case Kind::slabs:
        return section.read(books.slabs, kMostSlabs);
      case Kind::sites:
        return section.read(tables.sites, profile::kMostSites);
      case Kind::frames:
        return section.read(tables.frames, SiteTables::kMostFrameRows);
      case Kind::text:
        tables.text = section.body.substr(0, SiteTables::kMostText);
        return true;
      case Kind::process:
        return section.read(books.process);
      case Kind::history:
        return section.read(books.history, kMostMoments);
    }
    return true;
  };
  while (!bytes.empty()) {
    const auto section = take_section(bytes);
    if (!section || !read(*section)) return std::nullopt;
  }
  if (!pool || !stats) return std::nullopt;
  books.pool = *pool;
  books.stats = *stats;
  if (detail == Detail::with_sites) books.sites = unflatten(tables, books.tags.size());
  return books;
}

std::uint32_t checksum(std::string_view bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

std::string make_page(const Books& books) {
  const std::string bytes = encode(books);
  const PageHeading heading{static_cast<std::uint32_t>(bytes.size()), checksum(bytes)};
  return std::string(reinterpret_cast<const char*>(&heading), sizeof heading) + bytes;
}

Header new_header(FileKind kind, const os::Procfs& procfs) {
  return {.magic = magic_of(kind),
          .pid = ::getpid(),
          .pid_namespace = procfs.pid_namespace(os::kSelf).value_or(0),
          .page_bytes = round_up(sizeof(PageHeading) + largest_encoding(kind), 64)};
}

}  // namespace pinledger::ledger
