// The parts of a JSON report. Keys are never removed or given another meaning. A figure that can't
// be read has no key.
#pragma once

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "exporter/command/symbolizer.hpp"

namespace pinledger::exporter {

using Json = nlohmann::ordered_json;
using Figures = std::initializer_list<std::pair<const char*, std::optional<std::uint64_t>>>;
using Texts = std::initializer_list<std::pair<const char*, std::string_view>>;

/// Leaves out empty texts and absent figures.
inline Json object(Texts texts, Figures figures) {
  Json json = Json::object();
  for (const auto& [key, text] : texts) {
    if (!text.empty()) json[key] = printable(text);
  }
  for (const auto& [key, figure] : figures) {
    if (figure) json[key] = *figure;
  }
  return json;
}

template <class Items, class Convert>
Json array(const Items& items, Convert convert) {
  Json json = Json::array();
  for (const auto& item : items) json.push_back(convert(item));
  return json;
}

inline std::optional<std::uint64_t> only_if(bool known, std::uint64_t figure) {
  return known ? std::optional(figure) : std::nullopt;
}

Json identify(const audit::Subject& subject);
Json describe_pool(const audit::Subject& subject, const ledger::Books& books,
                   Symbolizer& symbolizer);
/// The format's version and the findings.
Json begin_report(const audit::Findings& findings, Symbolizer& symbolizer);

}  // namespace pinledger::exporter
