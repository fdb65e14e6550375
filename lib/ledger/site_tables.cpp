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
  for (const profile::Site& site : sites) {
    const auto frames =
        std::span(*site.stack).first(std::min(site.stack->size(), profile::kMostFrames));
    tables.sites.push_back(
        {site.live_bytes, site.aged_bytes, site.live_blocks, site.last_high_unix_ms, site.tag,
         static_cast<std::uint32_t>(frames.size()), site.error_bytes ? *site.error_bytes + 1 : 0});
    for (const profile::Frame& frame : frames) {
      const std::uint64_t kind = frame.is_producer   ? FrameRow::kProducer
                                 : frame.interpreted ? FrameRow::kInterpreted
                                                     : FrameRow::kMachineCode;
      tables.frames.push_back({frame.spot, store(frame.file), store(frame.identity), kind});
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
      stack->push_back({load(frame.file), load(frame.identity), frame.spot,
                        frame.kind != FrameRow::kMachineCode, frame.kind == FrameRow::kProducer});
    }
    frames = frames.subspan(site.frames);
    sites.push_back({site.tag, site.live_bytes, site.aged_bytes, site.live_blocks, stack,
                     site.last_high_unix_ms});
    if (site.error_bytes_plus_one > 0) sites.back().error_bytes = site.error_bytes_plus_one - 1;
  }
  return sites;
}

}  // namespace pinledger::ledger
