#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <vector>

namespace {

namespace fs = std::filesystem;

// Lowest first. The last part of each is how its headers are included.
constexpr std::array<std::string_view, 16> kLayers{
    "include/pinledger", "lib/base",  "lib/os",      "lib/heap",   "lib/driver", "lib/backing",
    "lib/stream",        "lib/slabs", "lib/profile", "lib/ledger", "lib/pool",   "lib/api",
    "lib/audit",         "lib/watch", "lib/preload", "exporter"};

/// From a file's path in the project to what it includes, as written.
using Includes = std::map<std::string, std::vector<std::string>>;

Includes read_includes() {
  const fs::path root = PINLEDGER_SOURCE_DIR;
  Includes includes;
  for (const char* top : {"include", "lib", "exporter"}) {
    for (const auto& entry : fs::recursive_directory_iterator(root / top)) {
      if (!entry.is_regular_file()) continue;
      std::ifstream lines(entry.path());
      for (std::string line; std::getline(lines, line);) {
        if (!line.starts_with("#include ")) continue;
        includes[entry.path().lexically_relative(root)].push_back(
            line.substr(10, line.find_first_of("\">", 10) - 10));
      }
    }
  }
  return includes;
}

bool may_include(std::string_view file, const std::string& header) {
  const auto* layer = std::ranges::find_if(
      kLayers, [&](std::string_view name) { return file.starts_with(std::string(name) + "/"); });
  if (layer == kLayers.end() || header.find("..") != std::string::npos) return false;
  // A public header that is named for another library may include it.
  if (header.starts_with("prometheus/") || header.starts_with("CLI/")) {
    return *layer == "exporter" || file.ends_with("/prometheus.hpp");
  }
  if (header.starts_with("cuda") || header.starts_with("cupti")) {
    return *layer == "lib/watch" || file.starts_with("include/pinledger/cuda_");
  }
  if (header.starts_with("boost/")) return layer != kLayers.begin();
  const auto is_in = [&](std::string_view name) {
    return header.starts_with(fs::path(name).filename().string() + "/");
  };
  // The audit learns of pools only from their ledgers, and a scrape never calls CUDA.
  constexpr std::array kOfTheAllocator{"driver", "backing", "stream", "slabs", "pool", "api"};
  if (*layer == "lib/audit" && std::ranges::any_of(kOfTheAllocator, is_in)) return false;
  return std::none_of(layer + 1, kLayers.end(), is_in);
}

/// A source file and its header count as one, such as "pool/core". Public headers stand alone.
std::string module_of(std::string path) {
  for (const std::string_view top : {"include/", "lib/"}) {
    if (path.starts_with(top)) path.erase(0, top.size());
  }
  return path.starts_with("pinledger/") ? path : path.substr(0, path.rfind('.'));
}

/// The modules that are in a cycle of includes, or include one that is.
std::set<std::string> modules_in_cycles(const Includes& includes) {
  std::map<std::string, std::set<std::string>> needs;
  for (const auto& [file, headers] : includes) {
    for (const std::string& header : headers) needs[module_of(file)].insert(module_of(header));
    needs[module_of(file)].erase(module_of(file));
  }
  std::set<std::string> left;
  for (const auto& [module, needed] : needs) left.insert(module);
  const auto needs_none_left = [&](const std::string& module) {
    return std::ranges::none_of(needs[module], [&](const auto& one) { return left.contains(one); });
  };
  while (std::erase_if(left, needs_none_left) > 0) {
  }
  return left;
}

TEST(Layers, TheRulesRefuseWhatTheyShould) {
  EXPECT_TRUE(may_include("lib/heap/heap.cpp", "base/range.hpp"));
  EXPECT_FALSE(may_include("lib/heap/heap.cpp", "pool/core.hpp"));
  EXPECT_FALSE(may_include("lib/pool/core.cpp", "audit/survey.hpp"));
  EXPECT_FALSE(may_include("lib/audit/survey.cpp", "driver/driver.hpp"));
  EXPECT_FALSE(may_include("lib/other/file.cpp", "base/range.hpp"));
  EXPECT_FALSE(may_include("include/pinledger/pool.hpp", "boost/crc.hpp"));
  EXPECT_EQ(modules_in_cycles({{"lib/api/a.cpp", {"api/a.hpp", "api/b.hpp"}},
                               {"lib/api/b.hpp", {"api/c.hpp", "api/d.hpp"}},
                               {"lib/api/c.cpp", {"api/a.hpp"}},
                               {"lib/api/d.cpp", {"api/d.hpp"}}}),
            (std::set<std::string>{"api/a", "api/b", "api/c"}));
}

TEST(Layers, EachIncludesOnlyThoseBelowIt) {
  std::size_t checked = 0;
  for (const auto& [file, headers] : read_includes()) {
    for (const std::string& header : headers) {
      EXPECT_TRUE(may_include(file, header)) << file << " includes " << header;
      ++checked;
    }
  }
  EXPECT_GT(checked, 500);
}

TEST(Layers, NoFilesIncludeEachOther) {
  EXPECT_EQ(modules_in_cycles(read_includes()), std::set<std::string>());
}

}  // namespace
