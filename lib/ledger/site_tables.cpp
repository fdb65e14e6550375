#include "ledger/site_tables.hpp"

#include <unordered_map>

namespace pinledger::ledger {

SiteTables flatten(std::span<const profile::Site> sites) {
  SiteTables tables;
  std::unordered_map<std::string_view, FrameRow::Text> stored;
  const auto store = [&](std::string_view string) {
    string = string.substr(0, SiteTables::kLongestString);
    const auto [entry, is_new] = stored.try_emplace(string);
    if (is_new && tables.text.size() + string.size() <= SiteTables::kMostText) {
      entry->second = {static_cast<std::uint16_t>(tables.text.size()),
                       static_cast<std::uint16_t>(string.size())};
      tables.text += string;
    }
    return entry->second;
  };
  for (const profile::Site& site : sites.first(std::min(sites.size(), profile::kMostSites))) {
    const auto frames =
        std::span(*site.stack).first(std::min(site.stack->size(), profile::kMostFrames));
    tables.sites.push_back({site.live_bytes, site.aged_bytes, site.live_blocks,
                            site.last_high_unix_ms, site.tag,
                            static_cast<std::uint32_t>(frames.size())});
    for (const profile::Frame& frame : frames) {
      tables.frames.push_back(
          {frame.spot, store(frame.file), store(frame.identity), frame.interpreted ? 1U : 0U});
    }
  }
  return tables;
}

std::vector<profile::Site> unflatten(const SiteTables& tables, std::size_t tag_count) {
  const auto load = [&](FrameRow::Text text) {
    return tables.text.substr(std::min<std::size_t>(text.begin, tables.text.size()),
                              std::min<std::size_t>(text.length, SiteTables::kLongestString));
  };
  std::vector<profile::Site> sites;
  std::span frames(tables.frames);
  for (const SiteRow& site : tables.sites) {
    if (site.frames > frames.size() || site.tag >= tag_count) break;
    auto stack = std::make_shared<profile::Stack>();
    for (const FrameRow& frame : frames.first(site.frames)) {
      stack->push_back(
          {load(frame.file), load(frame.identity), frame.spot, frame.interpreted != 0});
    }
    frames = frames.subspan(site.frames);
    sites.push_back({site.tag, site.live_bytes, site.aged_bytes, site.live_blocks, stack,
                     site.last_high_unix_ms});
  }
  return sites;
}

}  // namespace pinledger::ledger
