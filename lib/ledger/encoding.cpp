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
  verdicts = 10,
  leak_sites = 11,
  leak_frames = 12,
  leak_text = 13,
};

/// The three sections that hold one list of sites.
struct SiteSections {
  Kind sites;
  Kind frames;
  Kind text;
  std::size_t most;

  [[nodiscard]] constexpr std::size_t most_frames() const { return most * profile::kMostFrames; }
  [[nodiscard]] constexpr std::size_t most_bytes() const {
    return most * sizeof(SiteRow) + most_frames() * sizeof(FrameRow) + SiteTables::kMostText;
  }
};
constexpr SiteSections kLargestSites{Kind::sites, Kind::frames, Kind::text, profile::kMostSites};
constexpr SiteSections kLeakSites{Kind::leak_sites, Kind::leak_frames, Kind::leak_text,
                                  profile::kMostLeaks};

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
  [[nodiscard]] bool read(SiteTables& out, const SiteSections& list) const {
    if (heading.kind == list.sites) return read(out.sites, list.most);
    if (heading.kind == list.frames) return read(out.frames, list.most_frames());
    out.text = body.substr(0, SiteTables::kMostText);
    return true;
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

void append_sites(std::string& bytes, const SiteSections& list,
                  std::span<const profile::Site> sites) {
  const SiteTables tables = flatten(sites.first(std::min(sites.size(), list.most)));
  append<SiteRow>(bytes, list.sites, tables.sites, list.most);
  append<FrameRow>(bytes, list.frames, tables.frames, list.most_frames());
  append<char>(bytes, list.text, tables.text, SiteTables::kMostText);
}

void append_leaks(std::string& bytes, std::span<const profile::Leak> leaks) {
  std::vector<profile::Verdict> verdicts;
  std::vector<profile::Site> sites;
  for (const profile::Leak& leak : leaks.first(std::min(leaks.size(), profile::kMostLeaks))) {
    verdicts.push_back(leak.verdict);
    sites.push_back(leak.site);
  }
  append<profile::Verdict>(bytes, Kind::verdicts, verdicts, profile::kMostLeaks);
  append_sites(bytes, kLeakSites, sites);
}

std::vector<profile::Leak> join_leaks(std::span<const profile::Verdict> verdicts,
                                      std::span<const profile::Site> sites) {
  std::vector<profile::Leak> leaks;
  for (std::size_t index = 0; index < std::min(verdicts.size(), sites.size()); ++index) {
    if (verdicts[index].stage > profile::Verdict::Stage::over) continue;
    leaks.push_back({verdicts[index], sites[index]});
  }
  return leaks;
}

}  // namespace

std::string encode(const Books& books) {
  std::string bytes;
  PoolRow pool = books.pool;
  pool.omitted_slabs += minus_or_zero(books.slabs.size(), kMostSlabs);
  pool.omitted_sites += minus_or_zero(books.sites.size(), profile::kMostSites);
  pool.omitted_leaks += minus_or_zero(books.leaks.size(), profile::kMostLeaks);
  append<PoolRow>(bytes, Kind::pool, {&pool, 1});
  append<Stats>(bytes, Kind::stats, {&books.stats, 1});
  append<TagRow>(bytes, Kind::tags, books.tags, kMostTags);
  append_slabs(bytes, books.slabs);
  append_sites(bytes, kLargestSites, books.sites);
  append_leaks(bytes, books.leaks);
  if (books.process) append<ProcessRow>(bytes, Kind::process, {&*books.process, 1});
  append<Moment>(bytes, Kind::history, books.history, kMostMoments);
  return bytes;
}

std::size_t largest_encoding(FileKind kind) {
  constexpr auto kSections = static_cast<std::size_t>(Kind::leak_text);
  const std::size_t of_a_record = sizeof(ProcessRow) + kMostMoments * sizeof(Moment);
  return kSections * sizeof(Heading) + sizeof(PoolRow) + sizeof(Stats) +
         kMostTags * sizeof(TagRow) + kMostSlabs * sizeof(SlabRow) + kLargestSites.most_bytes() +
         kLeakSites.most_bytes() + profile::kMostLeaks * sizeof(profile::Verdict) +
         (kind == FileKind::record ? of_a_record : 0);
}

std::optional<Books> decode(std::string_view bytes, Detail detail) {
  Books books;
  std::optional<PoolRow> pool;
  std::optional<Stats> stats;
  SiteTables largest;
  SiteTables leaking;
  std::vector<profile::Verdict> verdicts;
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
      case Kind::frames:
      case Kind::text:
        return section.read(largest, kLargestSites);
      case Kind::verdicts:
        return section.read(verdicts, profile::kMostLeaks);
      case Kind::leak_sites:
      case Kind::leak_frames:
      case Kind::leak_text:
        return section.read(leaking, kLeakSites);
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
  if (detail == Detail::with_sites) books.sites = unflatten(largest, books.tags.size());
  books.leaks = join_leaks(verdicts, unflatten(leaking, books.tags.size()));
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
