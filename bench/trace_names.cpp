#include "bench/trace_names.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <filesystem>
#include <map>
#include <set>

namespace bench {
namespace {

std::string short_name(const std::filesystem::path& path) {
  return boost::iequals(path.extension().string(), ".csv") ? path.stem() : path.filename();
}

/// "a/loader.12.csv" as "a/loader.csv".
std::string without_seed(std::filesystem::path path) {
  const std::string seed = path.stem().extension();
  if (seed.size() < 2 || seed.find_first_not_of("0123456789", 1) != std::string::npos) return path;
  return path.replace_filename(path.stem().stem() += path.extension());
}

/// Writes as \xNN whatever would break a table's row or act on a terminal.
std::string escaped(const std::string& name) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte == 0x7f || c == '|' || c == '\\') {
      text += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
    } else {
      text += c;
    }
  }
  return text;
}

}  // namespace

std::vector<std::string> name_traces(std::vector<std::string> paths, bool merge_seeds) {
  std::map<std::string, std::set<std::string>> paths_by_short_name;
  for (std::string& path : paths) {
    if (merge_seeds) path = without_seed(path);
    // With a slash, a path can't be mistaken for another file's short name.
    if (path.find('/') == std::string::npos) path.insert(0, "./");
    paths_by_short_name[short_name(path)].insert(path);
  }
  std::vector<std::string> names;
  for (const std::string& path : paths) {
    const std::string name = short_name(path);
    names.push_back(escaped(paths_by_short_name[name].size() == 1 ? name : path));
  }
  return names;
}

}  // namespace bench
