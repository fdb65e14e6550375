#pragma once

#include <cstdint>
#include <string_view>

namespace pinledger::slabs {

/// A hash of `bits` bits on which all processes agree, whatever they were built with. It is FNV-1a,
/// multiplied once more so that the last bytes reach the top bits too.
constexpr std::uint64_t stable_hash(std::string_view text, unsigned bits) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return (hash * 0x9e3779b97f4a7c15) >> (64 - bits);
}

}  // namespace pinledger::slabs
