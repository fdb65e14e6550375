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
  std::uint32_t frames = 0;                ///< they follow those of the site before
  std::uint64_t error_bytes_plus_one = 0;  ///< 0 if it is not known
};

struct FrameRow {
  static constexpr std::uint64_t kMachineCode = 0;
  static constexpr std::uint64_t kInterpreted = 1;
  static constexpr std::uint64_t kProducer = 2;

  struct Text {
    std::uint16_t begin = 0;
    std::uint16_t length = 0;
  };
  std::uint64_t spot = 0;
  Text file;
  Text identity;
  std::uint64_t kind = kMachineCode;
};

struct SiteTables {
  static constexpr std::size_t kMostText = 65535;
  static constexpr std::size_t kLongestString = 1024;

  std::vector<SiteRow> sites;
  std::vector<FrameRow> frames;
  std::string text;
};

/// Strings for which there is no room become empty.
SiteTables flatten(std::span<const profile::Site> sites);
/// Takes any tables at all, and leaves out what makes no sense.
std::vector<profile::Site> unflatten(const SiteTables& tables, std::size_t tag_count);

}  // namespace pinledger::ledger
