// Puts a pool's verdicts on its sites into words.
#include "audit/finding.hpp"
#include "audit/line_leaks.hpp"
#include "base/text.hpp"

namespace pinledger::audit {
namespace {

using profile::Verdict;
using Stage = Verdict::Stage;

std::uint64_t length_of(const Verdict& verdict) {
  return minus_or_zero(verdict.last_held_unix_ms, verdict.began_unix_ms);
}

std::string describe_amount(const LineLeak& leak) {
  const bool is_exact = leak.error_bytes == 0;
  return concat(is_exact ? "" : "about ", format_bytes(leak.bytes), " in ",
                counted(leak.blocks, "block"));
}

std::string describe_place(const LineLeak& leak) {
  const std::string line = leak.line.empty() ? "" : " from " + leak.line;
  if (leak.tag.empty()) return concat(line, ", over ", counted(leak.verdict.tags, "tag"));
  return leak.tag == "untagged" ? line : concat(line, ", in tag '", leak.tag, "'");
}

std::string describe_frees(const Verdict& verdict) {
  const std::string since = concat(format_time(verdict.began_unix_ms), ", which is ",
                                   format_duration(length_of(verdict)), " of growth");
  if (verdict.is_backlog != 0) {
    return "Old blocks do get freed, but new ones have come faster since " + since;
  }
  const std::string others =
      verdict.usual_life_ms == 0
          ? ""
          : ". Other blocks like them were freed within " + format_duration(verdict.usual_life_ms);
  return concat("None of these blocks was freed since ", since, others);
}

std::string describe_time_left(const Verdict& verdict, const ledger::PoolRow& pool) {
  constexpr std::uint64_t kYear = std::uint64_t{365} * 24 * 3600;
  const char* limit = verdict.limit == Verdict::Limit::budget         ? "the pool's budget"
                      : verdict.limit == Verdict::Limit::group_budget ? "the group's budget"
                                                                      : "the memory limit";
  const std::string when = verdict.seconds_left < kYear
                               ? "about " + format_duration(1000 * verdict.seconds_left)
                               : "over a year";
  return concat("At this pace the ", pool.watched != 0 ? "process's" : "pool's",
                " leaks use up the ", format_bytes(verdict.room_bytes), " that is left under ",
                limit, " in ", when);
}

std::string advice_on_no_stack(const ledger::PoolRow& pool) {
  if (pool.sample_every == 0) {
    return "sample_every=0 keeps no stacks: remove that option to learn the line.";
  }
  if (pool.overflowed_stacks > 0) {
    return "The pool's table of stacks has been full, so the line is not known. Give the suspect "
           "code tags of its own.";
  }
  return "None of these blocks has been sampled yet, since very many like them are allocated and "
         "freed. Look again later, or restart with sample_every=1, which keeps every stack.";
}

std::string advice_on(const LineLeak& leak, const ledger::PoolRow& pool) {
  const profile::Stack& stack = *leak.sites.front().stack;
  if (stack.empty()) return advice_on_no_stack(pool);
  if (leak.verdict.is_backlog != 0) {
    return "Look for a queue with no bound, whose consumer is slower than this line.";
  }
  if (stack.front().is_producer) {
    return "This loop keeps batches that its loader has pinned. A slice or a view keeps its whole "
           "batch too. Keep a copy instead, such as tensor.clone(), which is not pinned.";
  }
  return concat(
      stack.front().interpreted
          ? "Look for a list, a dict or another object that keeps what this line makes."
          : "Free these blocks.",
      pool.watched != 0 ? "" : " If they are meant to be kept, give them a long-lived tag.");
}

Finding put_into_words(const LineLeak& leak, const ledger::PoolRow& pool) {
  const Verdict& verdict = leak.verdict;
  const bool is_early = verdict.stage == Stage::growing;
  const bool is_over = verdict.stage == Stage::over;
  Finding finding{.kind = is_early ? "growing_tag" : "forgotten_free",
                  .severity = is_early ? Finding::Severity::notice : Finding::Severity::problem,
                  .tag = leak.tag,
                  .bytes = leak.bytes,
                  .summary = concat(is_early  ? "has piled up "
                                    : is_over ? "had leaked "
                                              : "has leaked ",
                                    describe_amount(leak), describe_place(leak),
                                    is_early ? ", but it is too early to call that a leak" : ""),
                  .evidence = {concat("That ", is_over ? "was" : "is", " growing by ",
                                      format_bytes(verdict.bytes_per_hour), " an hour"),
                               describe_frees(verdict)},
                  .advice = advice_on(leak, pool),
                  .sites = leak.line.empty() ? std::vector<profile::Site>() : leak.sites,
                  .line = leak.line,
                  .verdict = verdict};
  std::vector<std::string>& evidence = finding.evidence;
  if (leak.error_bytes > 0) {
    evidence.push_back(concat("The size is estimated from samples, and is within ",
                              format_bytes(leak.error_bytes), " in 19 cases of 20"));
  }
  if (is_over) {
    evidence.push_back(concat("These figures are of ", format_time(verdict.last_held_unix_ms),
                              ". Then it stopped growing, or was freed"));
    return finding;
  }
  if (verdict.room_bytes != Verdict::kUnknown)
    evidence.push_back(describe_time_left(verdict, pool));
  evidence.emplace_back(
      "A cache that is still filling looks the same. This finding is taken back soon after the "
      "growth levels off");
  return finding;
}

/// A program's end stops its leak, and often frees it, a little before its record ends.
std::optional<Finding::Severity> severity_at_end(const Verdict& verdict,
                                                 const ledger::Books& books) {
  const std::uint64_t end = books.pool.published_unix_ms;
  const std::uint64_t length = length_of(verdict);
  if (minus_or_zero(end, verdict.last_held_unix_ms) <=
      std::max<std::uint64_t>(10'000, length / 10)) {
    return Finding::Severity::problem;
  }
  const std::uint64_t life =
      books.history.empty() ? 0 : minus_or_zero(end, books.history[0].unix_ms);
  return length >= life / 2 ? std::optional(Finding::Severity::notice) : std::nullopt;
}

}  // namespace

Findings examine_leaks(const Subject& subject, const ledger::Books& books, const SiteNamer& namer,
                       Life life) {
  Findings findings;
  for (const LineLeak& leak : leaks_by_line(subject, books, namer)) {
    Finding finding = put_into_words(leak, books.pool);
    if (leak.verdict.stage == Stage::over) {
      const auto severity = severity_at_end(leak.verdict, books);
      if (life == Life::goes_on || !severity) continue;
      finding.severity = *severity;
    }
    findings.push_back(std::move(finding));
  }
  if (!findings.empty() && books.pool.omitted_leaks > 0) {
    findings.back().evidence.push_back(concat("There are verdicts on ",
                                              counted(books.pool.omitted_leaks, "more stack"),
                                              ", which are smaller or over, and are not listed"));
  }
  return findings;
}

}  // namespace pinledger::audit
