#include "audit/finding.hpp"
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

}  // namespace

void examine_watch(const Subject& subject, const ledger::Books& books, bool has_ended,
                   Findings& findings) {
  if (books.tags.size() < ledger::kWatchTagNames.size()) return;
  if (!ledger::is_watching(books)) {
    findings.push_back(
        {.kind = "not_watched",
         .subject = subject,
         .summary = subject.text() + " could not be watched",
         .evidence = {printable(books.pool.name.view())},
         .advice = "Run it with no profiler, and with libcupti on LD_LIBRARY_PATH."});
    return;
  }
  for (const Rule& rule : kRules) {
    const auto index = static_cast<std::size_t>(rule.tag);
    const ledger::TagRow& tag = books.tags[index];
    if (tag.live_blocks == 0 || (rule.only_at_the_end && !has_ended)) continue;
    findings.push_back({.kind = rule.kind,
                        .subject = subject,
                        .tag = ledger::kWatchTagNames.at(index),
                        .bytes = tag.live_bytes,
                        .summary = concat(subject.text(), " ", rule.before, " ",
                                          format_bytes(tag.live_bytes), " ", rule.after),
                        .evidence = {"CUPTI saw " + counted(tag.live_blocks, "such call")},
                        .advice = std::string(rule.advice),
                        .sites = sites_of(books, index),
                        .sites_shown = 10});
  }
}

}  // namespace pinledger::audit
