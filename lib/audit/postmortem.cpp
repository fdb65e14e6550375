#include "audit/postmortem.hpp"

#include <set>

#include "base/text.hpp"
#include "ledger/reader.hpp"
#include "pinledger/error.hpp"

namespace pinledger::audit {
namespace {

using ledger::Moment;

std::variant<Record, const char*> read_record(const std::string& path) {
  const auto opened = ledger::Reader::open(path, ledger::FileKind::record);
  if (const auto* refusal = std::get_if<ledger::Refusal>(&opened)) {
    if (*refusal == ledger::Refusal::newer_version) return "a newer pinledger wrote it";
    return *refusal == ledger::Refusal::unreadable ? "permission denied" : "it is not a record";
  }
  const auto& reader = std::get<ledger::Reader>(opened);
  const bool lives = reader.writer_lives();
  auto books = reader.read();
  if (!books || !books->process || books->history.empty()) return "it is damaged";
  const ledger::ProcessRow& process = *books->process;
  Record record{
      {reader.header().pid, printable(process.name.view()), printable(process.workload.view()),
       printable(process.rank.view()), reader.status().user},
      lives ? Record::Fate::running : Record::Fate::killed,
      {}};
  if (!lives && books->pool.ended != 0) record.fate = Record::Fate::pool_ended;
  if (!lives && process.exited != 0) record.fate = Record::Fate::exited;
  record.books = std::move(*books);
  return record;
}

/// The start of the second half of the life, which leaves out the warm-up.
const Moment& halfway(const std::vector<Moment>& history) {
  const std::uint64_t middle = history.front().unix_ms / 2 + history.back().unix_ms / 2;
  const auto later = std::find_if(history.begin() + 1, history.end(),
                                  [&](const Moment& moment) { return moment.unix_ms > middle; });
  return *(later - 1);
}

std::uint64_t growth(const Moment& from, const Moment& to, std::uint64_t Moment::*figure) {
  return to.*figure == Moment::kUnknown ? 0 : minus_or_zero(to.*figure, from.*figure);
}

std::uint64_t live_in(const Moment& moment, std::uint64_t tag) {
  std::uint64_t bytes = 0;
  for (const Moment::Tag& entry : moment.tags) bytes += entry.number == tag ? entry.live_bytes : 0;
  return bytes;
}

/// Whether the tag's floor rose in each of the last two quarters of the history, and ended above
/// all that came before them. A busy pipeline's does not.
bool kept_growing(const std::vector<Moment>& history, std::uint64_t tag) {
  if (history.size() < 4) return false;
  std::array<std::uint64_t, 4> floors{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
  std::uint64_t early_high = 0;
  for (std::size_t index = 0; index < history.size(); ++index) {
    const std::size_t quarter = 4 * index / history.size();
    const std::uint64_t bytes = live_in(history[index], tag);
    floors.at(quarter) = std::min(floors.at(quarter), bytes);
    if (quarter < 2) early_high = std::max(early_high, bytes);
  }
  return floors[1] < floors[2] && floors[2] < floors[3] && early_high < floors[3];
}

std::vector<profile::Site> growing_sites(const ledger::Books& books, std::uint64_t tag) {
  std::vector<profile::Site> sites;
  for (const auto& [verdict, site] : books.leaks) {
    if (verdict.stage != profile::Verdict::Stage::over && site.tag == tag) sites.push_back(site);
  }
  return sites;
}

/// The pool's own verdict on a tag outranks its history, once it has had the time to give one.
bool is_suspect(const ledger::Books& books, std::uint64_t tag) {
  constexpr std::uint64_t kTimeForAVerdictMs = 30'000;
  const std::uint64_t life = minus_or_zero(books.history.back().unix_ms, books.history[0].unix_ms);
  if (!growing_sites(books, tag).empty()) return true;
  if (books.pool.judges_sites != 0 && life > kTimeForAVerdictMs) return false;
  return books.tags[tag].long_lived == 0 && kept_growing(books.history, tag);
}

/// Names the tag that grew most, and returns its growth. At a limit any growth is to blame.
std::uint64_t blame_tag(const ledger::Books& books, const Moment& from, bool near_limit,
                        Finding& finding) {
  std::uint64_t most = 0;
  for (const Moment::Tag& now : books.history.back().tags) {
    const std::uint64_t grown = minus_or_zero(now.live_bytes, live_in(from, now.number));
    if (now.number >= books.tags.size() || grown <= most) continue;
    const ledger::TagRow& tag = books.tags[now.number];
    if (!near_limit && !is_suspect(books, now.number)) continue;
    most = grown;
    finding.tag = printable(tag.name.view());
    finding.sites = growing_sites(books, now.number);
    std::erase_if(finding.sites, [](const profile::Site& site) { return site.stack->empty(); });
    if (finding.sites.empty())
      finding.sites = grown_since(from.unix_ms + 1, sites_of(books, now.number));
  }
  return most;
}

void explain_growth(const ledger::Books& books, bool near_limit, Finding& finding) {
  const Moment& from = halfway(books.history);
  const Moment& last = books.history.back();
  const std::uint64_t pinned =
      growth(from, last, &Moment::reserved_bytes) + growth(from, last, &Moment::unreleased_bytes);
  // The pool's own slabs are in one of the kernel's figures too, by their backing.
  const auto backing = static_cast<Backing>(books.pool.backing);
  const bool has_shared_slabs = std::ranges::any_of(books.slabs, [](const ledger::SlabRow& slab) {
    return slab.borrowed == 0 && slab.file != os::FileId{} && slab.backing != Backing::vmm;
  });
  const bool is_shared = backing == Backing::host_alloc || has_shared_slabs;
  const bool is_private = !is_shared && backing != Backing::vmm;
  const auto ordinary = [&](std::uint64_t Moment::*figure, bool has_slabs) {
    return minus_or_zero(growth(from, last, figure), has_slabs ? pinned : 0);
  };
  const std::uint64_t own = ordinary(&Moment::process_anonymous_bytes, is_private);
  const std::uint64_t all = std::max(own, ordinary(&Moment::anonymous_bytes, is_private));
  const std::uint64_t shared = ordinary(&Moment::shared_bytes, is_shared);

  std::vector<std::string>& evidence = finding.evidence;
  evidence.push_back(concat("In its last ",
                            format_duration(minus_or_zero(last.unix_ms, from.unix_ms)),
                            ", its pinned memory grew by ", format_bytes(pinned), ", to ",
                            format_bytes(last.reserved_bytes + last.unreleased_bytes)));
  if (const std::uint64_t grown = blame_tag(books, from, near_limit, finding)) {
    evidence.push_back(concat("Tag '", finding.tag, "' grew most, by ", format_bytes(grown)));
  }
  const auto is_known = [&](std::uint64_t Moment::*figure) {
    return Moment::known(from.*figure) && Moment::known(last.*figure);
  };
  if (is_known(&Moment::process_anonymous_bytes) && is_known(&Moment::anonymous_bytes)) {
    evidence.push_back(concat("Anonymous memory grew by ", format_bytes(own), " in it, and by ",
                              format_bytes(all - own), " in other processes under that limit"));
  }
  if (is_known(&Moment::shared_bytes)) {
    evidence.push_back("Other shared memory under that limit grew by " + format_bytes(shared));
  }

  // Far from the limit, other processes' growth is no suspect.
  const std::uint64_t rival = near_limit ? all : own;
  if (pinned > 0 && pinned >= rival && (near_limit || !finding.tag.empty())) {
    finding.severity = Finding::Severity::problem;
    finding.summary += ". Its pinned memory was growing";
    finding.advice = "Free these blocks, or set a budget so that an allocation fails first.";
  } else if (rival >= 16_MiB && rival > pinned && (!near_limit || rival >= shared)) {
    finding.summary += concat(". Pinned memory is not the cause: the ordinary memory of ",
                              2 * own >= rival ? "this process" : "other processes", " grew");
    finding.advice = "Look at that memory. Forked workers copy each page that they write to.";
    finding.tag.clear();
    finding.sites.clear();
  } else if (near_limit && shared >= 16_MiB) {
    finding.summary += ". This pool is not the cause: other shared memory grew";
    finding.advice = "Look at other ranks' pools, at cudaHostAlloc outside pools, and at /dev/shm.";
  }
}

Finding explain_kill(const Record& record) {
  const ledger::Books& books = record.books;
  const Moment& last = books.history.back();
  const bool near_limit = last.room_bytes < last.limit_bytes / 5;
  Finding finding{
      .kind = "killed",
      .severity = near_limit ? Finding::Severity::problem : Finding::Severity::notice,
      .subject = record.subject,
      .pool = books.pool.watched != 0 ? "" : printable(books.pool.name.view()),
      .bytes = last.reserved_bytes,
      .summary = concat(record.subject.text(), " was killed, or ended without exit()",
                        near_limit ? ", near its memory limit" : ""),
      .evidence = {concat("Its record ends at ", format_time(last.unix_ms), ", after ",
                          format_duration(minus_or_zero(last.unix_ms, books.history[0].unix_ms)))},
      .advice = "Nothing in its memory explains that. Look at its log and the scheduler's."};
  if (last.room_bytes != Moment::kUnknown) {
    finding.evidence.push_back(concat(
        format_bytes(last.room_bytes), " was left under the limit of ",
        format_bytes(last.limit_bytes), " of ", printable(books.process->limit_source.view())));
  }
  explain_growth(books, near_limit, finding);
  return finding;
}

void find_live_blocks(const Record& record, Finding::Severity severity, Findings& findings) {
  const std::string pool = printable(record.books.pool.name.view());
  for (std::size_t index = 0; index < record.books.tags.size(); ++index) {
    const ledger::TagRow& tag = record.books.tags[index];
    if (tag.live_blocks == 0 || tag.long_lived != 0) continue;
    findings.push_back(
        {.kind = "left_at_exit",
         .severity = severity,
         .subject = record.subject,
         .pool = pool,
         .tag = printable(tag.name.view()),
         .bytes = tag.live_bytes,
         .summary = concat(record.subject.text(), " never freed ", format_bytes(tag.live_bytes),
                           " in tag ", in_quotes(tag.name.view()), " of pool '", pool, "'"),
         .evidence = {concat("Still live at the end: ", counted(tag.live_blocks, "block"))},
         .advice = "Free them, or give them a long-lived tag.",
         .sites = sites_of(record.books, index)});
  }
}

}  // namespace

Records read_records(const std::string& path, std::string_view run_id) {
  auto files = ledger::list_files(path, ledger::FileKind::record);
  if (!files && errno != ENOTDIR) {
    const std::string reason = describe_errno(errno);
    throw Error(PINLEDGER_INVALID_ARGUMENT, concat("can't read ", in_quotes(path), ": ", reason));
  }
  Records found;
  for (const std::string& file : files.value_or(std::vector{path})) {
    if (!file.ends_with(run_id)) continue;
    auto outcome = read_record(file);
    if (auto* record = std::get_if<Record>(&outcome)) {
      found.records.push_back(std::move(*record));
    } else {
      found.unreadable.push_back(concat(printable(file), ": ", std::get<const char*>(outcome)));
    }
  }
  std::stable_sort(found.records.begin(), found.records.end(), [](const auto& a, const auto& b) {
    return a.books.pool.published_unix_ms > b.books.pool.published_unix_ms;
  });
  return found;
}

void drop_second_opinions(Findings& findings, const SiteNamer& namer) {
  using Line = std::pair<os::Pid, std::string>;
  const auto lines_of = [&](const Finding& finding) {
    std::set<Line> lines;
    for (const profile::Site& site : finding.sites) {
      lines.emplace(finding.subject.value().pid, namer(finding.subject.value(), *site.stack));
    }
    return lines;
  };
  std::set<Line> piled_up;
  std::set<Line> leaking;
  for (const Finding& finding : findings) {
    if (finding.kind == "piled_up") piled_up.merge(lines_of(finding));
    if (finding.verdict && finding.severity == Finding::Severity::problem) {
      leaking.merge(lines_of(finding));
    }
  }
  std::erase_if(findings, [&](const Finding& finding) {
    const bool is_mild = finding.verdict && finding.severity == Finding::Severity::notice;
    if (finding.sites.empty() || (!is_mild && finding.kind != "piled_up")) return false;
    return std::ranges::includes(is_mild ? piled_up : leaking, lines_of(finding));
  });
}

Findings examine_records(const Records& records, Finding::Severity live_at_exit,
                         const SiteNamer& namer) {
  Findings findings;
  for (const Record& record : records.records) {
    if (record.fate == Record::Fate::killed) findings.push_back(explain_kill(record));
    const Life life = record.fate == Record::Fate::running ? Life::goes_on : Life::is_over;
    if (record.books.pool.watched != 0) {
      examine_watch(record.subject, record.books, findings, namer, life);
    } else {
      examine_pool(record.subject, record.books, findings, namer, life);
      if (record.fate == Record::Fate::exited || record.fate == Record::Fate::pool_ended) {
        find_live_blocks(record, live_at_exit, findings);
      }
    }
  }
  if (!records.unreadable.empty()) {
    findings.push_back({.kind = "blind",
                        .severity = Finding::Severity::notice,
                        .summary = "Some records could not be read",
                        .evidence = records.unreadable,
                        .advice = "A record can be read by the user that wrote it, and by root."});
  }
  drop_second_opinions(findings, namer);
  sort_findings(findings);
  return findings;
}

}  // namespace pinledger::audit
