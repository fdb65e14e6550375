#include "audit/run_verdict.hpp"

#include "base/text.hpp"

namespace pinledger::audit {
namespace {

// Each is a part of a path.

/// Between the code that wants memory and the driver.
constexpr std::array kGoBetweens{"/libcudart", "/libffi", "/_ctypes.", "/cuda/bindings/"};
constexpr std::array kFrameworkCode{
    "/libtorch",          "/libc10",         "-packages/torch/",
    "-packages/cupy",     "-packages/jax",   "-packages/numba",
    "/libtensorflow",     "/torch-adapter-", "-packages/tensorflow/",
    "/pinledger/_native."};
constexpr std::array kLibraryCode{"/libnccl",     "/libcublas", "/libcudnn",  "/libcusolver",
                                  "/libcusparse", "/libcufft",  "/libcurand", "/libnvshmem"};

bool is_in(const profile::Frame& frame, std::span<const char* const> places) {
  return std::ranges::any_of(
      places, [&](const char* place) { return frame.file.find(place) != std::string::npos; });
}

bool is_interpreter(const profile::Frame& frame) {
  const std::string_view name = os::base_name(frame.file);
  return name.starts_with("python") || name.starts_with("libpython");
}

/// Returns the sites that `filter` picks, and takes their figures off their tags.
std::vector<profile::Site> take_sites(ledger::Books& books, const SiteFilter& filter) {
  std::vector<profile::Site> taken;
  std::erase_if(books.sites, [&](const profile::Site& site) {
    if (!filter(site)) return false;
    ledger::TagRow& tag = books.tags.at(site.tag);
    tag.live_bytes = minus_or_zero(tag.live_bytes, site.live_bytes);
    tag.live_blocks = minus_or_zero(tag.live_blocks, site.live_blocks);
    taken.push_back(site);
    return true;
  });
  return taken;
}

/// These findings are sums over sites, so they can be made anew without some.
bool is_sum_of_sites(const Finding& finding) {
  constexpr std::array<std::string_view, 6> kKinds{
      "left_at_exit", "framework_cache",           "piled_up",
      "not_served",   "unmapped_while_registered", "freed_under_other_context"};
  return std::ranges::find(kKinds, finding.kind) != kKinds.end();
}

}  // namespace

Keeper keeper_of(const profile::Stack& stack) {
  const auto code = std::ranges::find_if(stack, [](const profile::Frame& frame) {
    return !frame.interpreted && !is_in(frame, kGoBetweens);
  });
  const bool has_lines = !stack.empty() && stack.front().interpreted;
  // A pool that takes samples keeps few frames of code under Python's lines.
  if (code == stack.end()) return has_lines ? Keeper::framework : Keeper::program;
  // Numba calls the driver from Python.
  const profile::Frame& caller = has_lines && is_interpreter(*code) ? stack.front() : *code;
  if (is_in(caller, kLibraryCode)) return Keeper::library;
  return is_in(caller, kFrameworkCode) ? Keeper::framework : Keeper::program;
}

std::optional<Finding> set_caches_aside(const Subject& subject, ledger::Books& books,
                                        const std::function<bool(std::size_t tag)>& applies) {
  Finding notice{
      .kind = "framework_cache",
      .severity = Finding::Severity::notice,
      .subject = subject,
      .pool = books.pool.watched != 0 ? "" : printable(books.pool.name.view()),
      .summary = {},
      .advice = "Nothing. Frameworks and NVIDIA's libraries keep their memory to the end.",
      .sites_shown = 0};
  notice.sites = take_sites(books, [&](const profile::Site& site) {
    return applies(site.tag) && keeper_of(*site.stack) != Keeper::program;
  });
  if (notice.sites.empty()) return std::nullopt;
  for (const profile::Site& site : notice.sites) {
    notice.bytes += site.live_bytes;
    // Books list only their largest sites. Where all of those are a framework's, so are the rest.
    if (!sites_of(books, site.tag).empty()) continue;
    notice.bytes += std::exchange(books.tags[site.tag].live_bytes, 0);
    books.tags[site.tag].live_blocks = 0;
  }
  notice.summary = concat(subject.text(), " left ", format_bytes(notice.bytes),
                          " with a framework or a library");
  return notice;
}

Findings examine_run(const Records& records,
                     const std::function<bool(const Subject&, const profile::Site&)>& is_suppressed,
                     const SiteNamer& namer) {
  constexpr auto kProblem = Finding::Severity::problem;
  Findings findings = examine_records(records, kProblem, namer);
  std::erase_if(findings, is_sum_of_sites);
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.verdict && !finding.sites.empty() &&
           std::ranges::all_of(finding.sites, [&](const profile::Site& site) {
             return is_suppressed(finding.subject.value(), {.stack = site.stack});
           });
  });
  for (Record record : records.records) {
    ledger::Books& books = record.books;
    if (books.pool.watched == 0 && record.fate != Record::Fate::running) {
      const auto is_short_lived = [&](std::size_t tag) { return books.tags[tag].long_lived == 0; };
      if (auto notice = set_caches_aside(record.subject, books, is_short_lived)) {
        findings.push_back(std::move(*notice));
      }
    }
    const auto examine = [&] { return examine_records({{record}, {}}, kProblem); };
    for (const Finding& finding : examine()) {
      if (!is_sum_of_sites(finding) || finding.severity != kProblem) continue;
      for (const profile::Site& blamed : finding.sites) {
        if (!is_suppressed(record.subject, blamed)) continue;
        take_sites(books, [&](const profile::Site& site) {
          return site.tag == blamed.tag && site.stack == blamed.stack;
        });
      }
    }
    std::ranges::copy_if(examine(), std::back_inserter(findings), is_sum_of_sites);
  }
  drop_second_opinions(findings, namer);
  sort_findings(findings);
  return findings;
}

}  // namespace pinledger::audit
