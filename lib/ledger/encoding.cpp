#include "ledger/encoding.hpp"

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
  std::uint32_t record_bytes;
  std::uint64_t count;
};

template <class Record>
void append(std::string& bytes, Kind kind, std::span<const Record> records, std::size_t most = 1) {
  static_assert(std::has_unique_object_representations_v<Record>, "padding would leak memory");
  records = records.first(std::min(records.size(), most));
  if (records.empty()) return;
  const Heading heading{kind, sizeof(Record), records.size()};
  bytes.append(reinterpret_cast<const char*>(&heading), sizeof heading);
  bytes.append(reinterpret_cast<const char*>(records.data()), records.size_bytes());
}

template <class Record>
Record read_record(std::string_view bytes) {
  Record record{};
  std::memcpy(static_cast<void*>(&record), bytes.data(), std::min(bytes.size(), sizeof record));
  return record;
}

struct Section {
  Heading heading;
  std::string_view body;

  template <class Record>
  [[nodiscard]] bool read(std::vector<Record>& out, std::size_t most) const {
    if (!out.empty() || heading.count > most) return false;
    out.reserve(heading.count);
    for (std::size_t at = 0; at < body.size(); at += heading.record_bytes) {
      out.push_back(read_record<Record>(body.substr(at, heading.record_bytes)));
    }
    return true;
  }
  template <class Record>
  [[nodiscard]] bool read(std::optional<Record>& out) const {
    out = read_record<Record>(body);
    return heading.count == 1;
  }
};

std::optional<Section> take_section(std::string_view& bytes) {
  if (bytes.size() < sizeof(Heading)) return std::nullopt;
  const auto heading = read_record<Heading>(bytes);
  bytes.remove_prefix(sizeof heading);
  if (heading.record_bytes == 0 || heading.count > bytes.size() / heading.record_bytes) {
    return std::nullopt;
  }
  const Section section{heading, bytes.substr(0, heading.count * heading.record_bytes)};
  bytes.remove_prefix(section.body.size());
  return section;
}

/// If not all fit, the unreleased go first: no total says what keeps them, or on which backing.
void append_slabs(std::string& bytes, const std::vector<SlabRecord>& slabs) {
  if (slabs.size() <= kMostSlabs) return append<SlabRecord>(bytes, Kind::slabs, slabs, kMostSlabs);
  std::vector<SlabRecord> ordered = slabs;
  std::stable_partition(ordered.begin(), ordered.end(), [](const SlabRecord& slab) {
    return slab.state != SlabRecord::State::reserved;
  });
  append<SlabRecord>(bytes, Kind::slabs, ordered, kMostSlabs);
}

}  // namespace

std::string encode(const Books& books) {
  std::string bytes;
  PoolRecord pool = books.pool;
  pool.omitted_slabs += os::minus_or_zero(books.slabs.size(), kMostSlabs);
  pool.omitted_sites += os::minus_or_zero(books.sites.size(), kMostSites);
  append<PoolRecord>(bytes, Kind::pool, {&pool, 1});
  append<Stats>(bytes, Kind::stats, {&books.stats, 1});
  append<TagRecord>(bytes, Kind::tags, books.tags, kMostTags);
  append_slabs(bytes, books.slabs);
  const SiteTables tables = flatten(books.sites);
  append<SiteRecord>(bytes, Kind::sites, tables.sites, kMostSites);
  append<FrameRecord>(bytes, Kind::frames, tables.frames, SiteTables::kMostFrameRecords);
  append<char>(bytes, Kind::text, tables.text, SiteTables::kMostText);
  if (books.process) append<ProcessRecord>(bytes, Kind::process, {&*books.process, 1});
  append<Moment>(bytes, Kind::history, books.history, kMostMoments);
  return bytes;
}

std::size_t largest_encoding(FileKind kind) {
  constexpr auto kSections = static_cast<std::size_t>(Kind::history);
  const std::size_t of_a_record = sizeof(ProcessRecord) + kMostMoments * sizeof(Moment);
  return kSections * sizeof(Heading) + sizeof(PoolRecord) + sizeof(Stats) +
         kMostTags * sizeof(TagRecord) + kMostSlabs * sizeof(SlabRecord) +
         kMostSites * sizeof(SiteRecord) + SiteTables::kMostFrameRecords * sizeof(FrameRecord) +
         SiteTables::kMostText + (kind == FileKind::record ? of_a_record : 0);
}

std::optional<Books> decode(std::string_view bytes, Detail detail) {
  Books books;
  std::optional<PoolRecord> pool;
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
        return section.read(tables.sites, kMostSites);
      case Kind::frames:
        return section.read(tables.frames, SiteTables::kMostFrameRecords);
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

}  // namespace pinledger::ledger
