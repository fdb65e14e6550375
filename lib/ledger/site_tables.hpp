// Sites as they are stored: two tables, and one text that holds each string once.
#pragma once

#include "profile/sites.hpp"

namespace pinledger::ledger {

struct SiteRow {
  std::uint64_t live_bytes = 0;
  std::uint64_t aged_bytes = 0;
  std::uint64_t live_blocks = 0;
  std::uint64_t last_high_unix_ms = 0;
  std::uint32_t tag = 0;
  std::uint32_t frames = 0;  ///< they follow those of the site before
};

struct FrameRow {
  struct Text {
    std::uint16_t begin = 0;
    std::uint16_t length = 0;
  };
  std::uint64_t spot = 0;
  Text file;
  Text identity;
  std::uint64_t interpreted = 0;
};

struct SiteTables {
  static constexpr std::size_t kMostFrameRows = profile::kMostSites * profile::kMostFrames;
  static constexpr std::size_t kMostText = 65535;
  static constexpr std::size_t kLongestString = 1024;

  std::vector<SiteRow> sites;
  std::vector<FrameRow> frames;
  std::string text;
};

/// Takes the first kMostSites. Strings for which there is no room become empty.
SiteTables flatten(std::span<const profile::Site> sites);
/// Takes any tables at all, and leaves out what makes no sense.
std::vector<profile::Site> unflatten(const SiteTables& tables, std::size_t tag_count);

}  // namespace pinledger::ledger
