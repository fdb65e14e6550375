#include "audit/finding.hpp"
#include "base/text.hpp"
#include "ledger/errors.hpp"

namespace pinledger::audit {
namespace {

using Severity = Finding::Severity;

constexpr std::uint64_t kStuckAfterMs = 60'000;

std::optional<Finding> examine_releases(const ledger::Books& books) {
  std::uint64_t kept = 0;
  std::uint64_t slabs = 0;
  for (const ledger::SlabRow& slab : books.slabs) {
    if (slab.state != ledger::SlabRow::State::kept_by_driver) continue;
    kept += slab.range.bytes;
    ++slabs;
  }
  if (slabs == 0) return std::nullopt;
  return Finding{
      .kind = "unreleased",
      .bytes = kept,
      .summary = concat("released ", format_bytes(kept), " that the driver has kept"),
      .evidence = {concat("The kernel still held ", counted(slabs, "slab"), " after the release")},
      .advice =
          "The pool has stopped unpinning, so the loss can't grow. The memory comes back when "
          "the process ends. Try another driver version."};
}

std::vector<std::string> count_errors(const ledger::Books& books,
                                      std::span<const pinledger_status> statuses) {
  std::vector<std::string> lines;
  for (const pinledger_status status : statuses) {
    if (const std::uint64_t count = books.pool.errors_by_status.at(status)) {
      lines.push_back(concat(ledger::status_name(status), ": ", counted(count, "time")));
    }
  }
  return lines;
}

std::optional<Finding> examine_budget(const ledger::Books& books) {
  const Stats& stats = books.stats;
  // Free bytes are room, since the pool can release them, unless a child maps them too.
  const std::uint64_t inherited = std::min(books.pool.inherited_bytes, stats.free_bytes);
  const std::uint64_t used =
      stats.reserved_bytes - stats.free_bytes + inherited + stats.unreleased_bytes;
  const bool failed = stats.failures > 0;
  if (!failed && used < stats.budget_bytes / 10 * 9) return std::nullopt;
  Finding finding{
      .kind = failed ? "failed_allocations" : "budget",
      .severity = failed ? Severity::problem : Severity::notice,
      .bytes = used,
      .summary = failed ? concat("has had ", counted(stats.failures, "allocation"), " fail")
                        : "has nearly spent its budget",
      .evidence = count_errors(books, ledger::kFailures),
      .advice =
          "Raise the budget or the memory limit, or hold less. The error that the program "
          "gets names the limit.",
      .sites = books.sites,
      .sites_shown = 1};
  if (stats.budget_bytes != kUnlimited) {
    finding.evidence.push_back(concat(format_bytes(used), " of the budget of ",
                                      format_bytes(stats.budget_bytes), " is in use"));
  }
  if (inherited > 0) {
    finding.evidence.push_back(concat(format_bytes(inherited),
                                      " is free, but counts as in use: a forked child maps it, so "
                                      "the pool can't release it"));
    finding.advice += " What a child maps comes back when that child ends.";
  }
  return finding;
}

std::optional<Finding> examine_streams(const ledger::Books& books) {
  const std::uint64_t failures = books.stats.stream_failures;
  if (failures == 0 && books.pool.stream_stall_ms < kStuckAfterMs) return std::nullopt;
  return Finding{
      .kind = "stuck_frees",
      .bytes = books.stats.pending_bytes,
      .summary = concat("has ", format_bytes(books.stats.pending_bytes),
                        " of frees waiting for a stream that does not move"),
      .evidence = {failures > 0 ? concat(counted(failures, "stream"), " reported an error")
                                : "A stream has passed no free for " +
                                      format_duration(books.pool.stream_stall_ms)},
      .advice = "Look for a kernel that hangs or has failed. The pool won't reuse these blocks."};
}

std::optional<Finding> examine_calls(const ledger::Books& books) {
  if (books.stats.misuses == 0) return std::nullopt;
  return Finding{
      .kind = "misuse",
      .summary = concat("has had ", counted(books.stats.misuses, "call"), " refused"),
      .evidence = count_errors(books, ledger::kMisuses),
      .advice = "Each changed nothing, but shows a bug. Check the status of every call."};
}

std::optional<Finding> examine_balance(const ledger::Books& books) {
  const std::int64_t drift = books.pool.drift_bytes;
  if (drift == 0) return std::nullopt;
  const auto as_unsigned = static_cast<std::uint64_t>(drift);
  const std::uint64_t bytes = drift > 0 ? as_unsigned : 0 - as_unsigned;
  return Finding{
      .kind = "drift",
      .bytes = bytes,
      .summary = concat("has books that are off by ", format_bytes(bytes)),
      .evidence = {concat("Its live, padding, pending and free bytes add up to ",
                          drift > 0 ? "less" : "more", " than it has reserved")},
      .advice =
          "This is a fault in pinledger, or the program has written over pinledger's own "
          "memory. Run the program under AddressSanitizer to tell which."};
}

std::optional<Finding> examine_placement(const ledger::Books& books) {
  const std::uint64_t far = books.pool.bytes_far_from_gpu().value_or(0);
  // Memory that is interleaved on purpose over two nodes is half far.
  if (far < 16_MiB || far / 3 < books.stats.reserved_bytes / 4) return std::nullopt;
  Finding finding{
      .kind = "far_from_gpu",
      .severity = Severity::notice,
      .bytes = far,
      .summary = concat("has ", format_bytes(far), " far from its GPU, so copies may be slower"),
      .evidence = {concat("GPU ", books.pool.device, " is on NUMA node ",
                          books.pool.gpu_numa_node_plus_one - 1)},
      .advice =
          "See whether that node is full, and whether the numa option, a cpuset or numactl binds "
          "the process to another. In Docker, add --cap-add SYS_NICE."};
  for (const auto& [node, bytes] : books.pool.numa_shares) {
    if (bytes > 0) finding.evidence.push_back(concat(format_bytes(bytes), " is on node ", node));
  }
  return finding;
}

}  // namespace

void examine_pool(const Subject& subject, const ledger::Books& books, Findings& findings,
                  const SiteNamer& namer, Life life) {
  const auto add = [&](std::optional<Finding> finding) {
    if (!finding) return;
    finding->subject = subject;
    finding->pool = printable(books.pool.name.view());
    finding->summary =
        concat("Pool '", finding->pool, "' of ", subject.text(), " ", finding->summary);
    findings.push_back(std::move(*finding));
  };
  for (Finding& leak : books.pool.judges_sites != 0 ? examine_leaks(subject, books, namer, life)
                                                    : examine_tag_trends(books)) {
    add(std::move(leak));
  }
  add(examine_releases(books));
  add(examine_budget(books));
  add(examine_streams(books));
  add(examine_calls(books));
  add(examine_balance(books));
  add(examine_placement(books));
}

}  // namespace pinledger::audit
