// The names under which traces appear in the tables. Traces with one name share a row.
#pragma once

#include <string>
#include <vector>

namespace bench {

/// A name for each path, fit for a Markdown table. It is the file's name without ".csv", or the
/// whole path where that would be ambiguous, so different paths get different names. With
/// `merge_seeds`, paths that differ only as loader.1.csv and loader.2.csv do get one name.
std::vector<std::string> name_traces(std::vector<std::string> paths, bool merge_seeds);

}  // namespace bench
