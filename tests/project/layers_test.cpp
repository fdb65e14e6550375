#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

namespace {

namespace fs = std::filesystem;

// Lowest first. The last part of each is how its headers are included.
constexpr std::array<std::string_view, 15> kLayers{
    "include/pinledger", "lib/base",   "lib/os",    "lib/heap",    "lib/driver",
    "lib/backing",       "lib/stream", "lib/slabs", "lib/profile", "lib/ledger",
    "lib/pool",          "lib/api",    "lib/audit", "lib/watch",   "exporter"};

std::vector<std::string> includes_of(const fs::path& file) {
  std::vector<std::string> includes;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("#include ")) includes.push_back(line.substr(10, line.size() - 11));
  }
  return includes;
}

bool may_include(std::size_t layer, const std::string& header) {
  const std::string_view name = kLayers.at(layer);
  if (header.find("..") != std::string::npos) return false;
  if (header.starts_with("prometheus/") || header.starts_with("CLI/")) return name == "exporter";
  if (header.starts_with("cuda") || header.starts_with("cupti")) return name == "lib/watch";
  if (header.starts_with("boost/")) return layer > 0;
  if (name == "lib/audit" && (header.starts_with("driver/") || header.starts_with("backing/"))) {
    return false;
  }
  return std::none_of(kLayers.begin() + layer + 1, kLayers.end(), [&](std::string_view above) {
    return header.starts_with(fs::path(above).filename().string() + "/");
  });
}

/// A public header that is named for another library may include it.
bool is_adapter_for(const std::string& header, const std::string& file) {
  return (file.starts_with("cuda_") && header.starts_with("cuda")) ||
         (file == "prometheus.hpp" && header.starts_with("prometheus/"));
}

TEST(Layers, TheRuleRefusesWhatItShould) {
  EXPECT_TRUE(may_include(2, "base/range.hpp"));
  EXPECT_FALSE(may_include(2, "pool/core.hpp"));
  EXPECT_FALSE(may_include(0, "boost/crc.hpp"));
}

TEST(Layers, EachIncludesOnlyThoseBelowIt) {
  const fs::path root = PINLEDGER_SOURCE_DIR;
  std::size_t checked = 0;
  for (const char* top : {"include", "lib", "exporter"}) {
    for (const auto& entry : fs::recursive_directory_iterator(root / top)) {
      if (!entry.is_regular_file()) continue;
      const std::string file = entry.path().lexically_relative(root);
      const auto* layer = std::find_if(kLayers.begin(), kLayers.end(),
                                       [&](auto name) { return file.starts_with(name); });
      for (const std::string& header : includes_of(entry.path())) {
        if (is_adapter_for(header, entry.path().filename())) continue;
        ASSERT_NE(layer, kLayers.end()) << file << " is in no layer";
        EXPECT_TRUE(may_include(static_cast<std::size_t>(layer - kLayers.begin()), header))
            << file << " includes " << header;
        ++checked;
      }
    }
  }
  EXPECT_GT(checked, 500);
}

}  // namespace
