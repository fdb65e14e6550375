#include "pool/messages.hpp"

#include <set>

#include "base/text.hpp"
#include "os/exit.hpp"

namespace pinledger::detail {
namespace {

std::string describe_children(const slabs::SlabTable& table) {
  constexpr std::size_t kMostNamed = 4;
  std::vector<slabs::SlabInfo> held = table.empty_slabs();
  std::ranges::copy(table.list({slabs::SlabState::kept_by_child}).slabs, std::back_inserter(held));
  std::set<os::Pid> children;
  std::size_t bytes = 0;
  for (const slabs::SlabInfo& slab : held) {
    if (!slab.child) continue;
    bytes += slab.bytes();
    if (children.size() < kMostNamed) children.insert(*slab.child);
  }
  if (children.empty()) return "";
  std::string pids;
  for (const os::Pid pid : children) pids += concat(pids.empty() ? "" : ", ", pid);
  return concat(". ", format_bytes(bytes), " in empty slabs can't be given back while a forked ",
                "child maps it (pid ", pids, "). End the child, or set fork=hide if it does not ",
                "read pinned memory");
}

}  // namespace

std::string describe_top_tags(const ledger::Books& books, std::size_t most) {
  std::vector<ledger::TagRow> tags = books.tags;
  std::erase_if(tags, [](const auto& tag) { return tag.live_blocks == 0; });
  std::stable_sort(tags.begin(), tags.end(),
                   [](const auto& a, const auto& b) { return a.live_bytes > b.live_bytes; });
  std::string text;
  for (const ledger::TagRow& tag : std::span(tags).first(std::min(most, tags.size()))) {
    text += concat(text.empty() ? "" : ", ", in_quotes(tag.name.view()), " ",
                   format_bytes(tag.live_bytes), " in ", counted(tag.live_blocks, "block"));
  }
  if (tags.size() > most) text += concat(", and ", tags.size() - most, " more");
  return text.empty() ? "none" : text;
}

std::string describe_holdings(const ledger::Books& books, const slabs::PoolSlabs& slabs) {
  const Stats& stats = books.stats;
  const slabs::Generation* generation = slabs.generations.newest();
  if (generation == nullptr || stats.reserved_bytes + stats.unreleased_bytes == 0) return "";
  std::string text =
      concat(". Of ", format_bytes(stats.reserved_bytes), " reserved, ",
             format_bytes(stats.live_bytes), " is live, ", format_bytes(stats.pending_bytes),
             " pending and ", format_bytes(stats.free_bytes), " free; the largest hole is ",
             format_bytes(generation->heap->ranges().largest_hole()));
  if (stats.unreleased_bytes > 0) {
    text += concat(". Another ", format_bytes(stats.unreleased_bytes), " is unreleased");
  }
  return concat(text, describe_children(slabs.table), ". Top tags: ", describe_top_tags(books));
}

std::vector<std::string> describe_leftovers(const ledger::Books& books) {
  constexpr std::size_t kMostTagsNamed = 20;
  const Stats& stats = books.stats;
  const std::string pool = concat("pool ", in_quotes(books.pool.name.view()), " ended with ");
  std::vector<std::string> warnings;
  if (stats.live_blocks > 0) {
    warnings.push_back(concat(pool, format_bytes(stats.live_bytes), " still live, and leaves ",
                              format_bytes(stats.reserved_bytes), " of slabs in place. By tag: ",
                              describe_top_tags(books, kMostTagsNamed)));
  }
  if (stats.pending_bytes > 0 && !os::exiting()) {
    warnings.push_back(
        concat(pool, format_bytes(stats.pending_bytes),
               " still pending on a stream or a graph, and leaves those slabs in place"));
  }
  return warnings;
}

}  // namespace pinledger::detail
