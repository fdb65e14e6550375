#include "audit/finding.hpp"
#include "audit/run_verdict.hpp"
#include "base/text.hpp"
#include "ledger/watch_tags.hpp"

namespace pinledger::audit {
namespace {

using ledger::WatchTag;

struct Rule {
  WatchTag tag;
  std::string_view kind;
  bool only_at_the_end;
  std::string_view before;  // the size stands between these two
  std::string_view after;
  std::string_view advice;
  Finding::Severity severity = Finding::Severity::problem;
};

constexpr std::string_view kUnregisterFirst =
    "Call cudaHostUnregister before munmap or free. The pages stay pinned until then, and show in "
    "no process. The stack is that of the registration.";

constexpr std::array kRules{
    Rule{WatchTag::allocated, "left_at_exit", true, "never freed", "from cudaHostAlloc",
         "Call cudaFreeHost."},
    Rule{WatchTag::registered, "left_at_exit", true, "never unregistered", "from cudaHostRegister",
         "Call cudaHostUnregister."},
    Rule{WatchTag::virtual_memory, "left_at_exit", true, "never released", "from cuMemCreate",
         "Call both cuMemUnmap and cuMemRelease."},
    Rule{WatchTag::stream_ordered, "left_at_exit", true, "never freed",
         "from cudaMallocFromPoolAsync", "Call cudaFreeAsync."},
    Rule{WatchTag::piled_up, "piled_up", true, "piled up", "of pinned memory, and never stopped",
         "Drop these tensors or arrays once they are used, or copy them to ordinary memory. If "
         "they are meant to stay, name the line in a file for --suppress."},
    Rule{WatchTag::not_served, "not_served", false, "got", "from the driver, and not from a pool",
         "Pools don't serve write-combined memory, or a context from cuCtxCreate. It is outside "
         "the budget.",
         Finding::Severity::notice},
    Rule{WatchTag::lost_with_context, "left_at_exit", false, "left", "to the end of its context",
         "Call cudaFreeHost or cudaHostUnregister."},
    Rule{WatchTag::unmapped_while_registered, "unmapped_while_registered", false, "unmapped",
         "from cudaHostRegister, and never unregistered it", kUnregisterFirst},
    Rule{WatchTag::unregistered_after_unmap, "unmapped_while_registered", false, "unmapped",
         "from cudaHostRegister before it unregistered it", kUnregisterFirst},
    Rule{WatchTag::freed_under_other_context, "freed_under_other_context", false, "freed",
         "under another context than it was pinned under",
         "Some drivers then keep the memory. Select the same GPU before the free, whose stack this "
         "is."},
};

/// Returns the books with only what is the program's own doing.
ledger::Books without_caches(const Subject& subject, ledger::Books books, bool has_ended,
                             Findings& findings) {
  const auto has_kind = [](std::string_view kind) {
    return [kind](std::size_t tag) {
      return std::ranges::any_of(kRules, [&](const Rule& rule) {
        return static_cast<std::size_t>(rule.tag) == tag && rule.kind == kind;
      });
    };
  };
  auto notice = set_caches_aside(subject, books, has_kind("left_at_exit"));
  if (notice && has_ended) findings.push_back(std::move(*notice));
  // A cache frees under whichever GPU is current, and the program has no say in that.
  set_caches_aside(subject, books, has_kind("freed_under_other_context"));
  return books;
}

}  // namespace

void examine_watch(const Subject& subject, const ledger::Books& books, Findings& findings,
                   const SiteNamer& namer, Life life) {
  if (!ledger::is_watching(books)) {
    findings.push_back({.kind = "not_watched",
                        .subject = subject,
                        .summary = subject.text() + " could not be watched",
                        .evidence = {printable(books.pool.name.view())},
                        .advice = "Let LD_PRELOAD reach it. Or run it with no profiler, and with "
                                  "libcupti on LD_LIBRARY_PATH."});
    return;
  }
  for (Finding& leak : examine_leaks(subject, books, namer, life)) {
    leak.subject = subject;
    leak.summary = concat(subject.text(), " ", leak.summary);
    findings.push_back(std::move(leak));
  }
  const bool has_ended = life == Life::is_over;
  const ledger::Books own = without_caches(subject, books, has_ended, findings);
  for (const Rule& rule : kRules) {
    const auto index = static_cast<std::size_t>(rule.tag);
    if (index >= own.tags.size()) continue;  // an older release wrote them
    const ledger::TagRow& tag = own.tags[index];
    if (tag.live_blocks == 0 || (rule.only_at_the_end && !has_ended)) continue;
    findings.push_back({.kind = rule.kind,
                        .severity = rule.severity,
                        .subject = subject,
                        .tag = ledger::kWatchTagNames.at(index),
                        .bytes = tag.live_bytes,
                        .summary = concat(subject.text(), " ", rule.before, " ",
                                          format_bytes(tag.live_bytes), " ", rule.after),
                        .evidence = {"It made " + counted(tag.live_blocks, "such call")},
                        .advice = std::string(rule.advice),
                        .sites = sites_of(own, index),
                        .sites_shown = 10});
  }
}

}  // namespace pinledger::audit
