#include "api/region_options.hpp"

#include <pinledger/error.hpp>

#include "api/option_values.hpp"
#include "base/text.hpp"

namespace pinledger::detail {
namespace {

void apply_region_option(std::string_view key, std::string_view value, RegionOptions& options,
                         const os::System& system) {
  constexpr std::size_t kLongestRegionName = 64;
  const std::string word = to_word(value);
  const auto require = [&](bool is_good, std::string_view values) {
    if (is_good) return;
    throw Error(PINLEDGER_BAD_OPTION,
                concat("bad value ", in_quotes(value), " for the region's option ", key,
                       ": it takes ", values));
  };
  if (key == "name") {
    // An equals sign is nearly always a second option whose comma is missing.
    require(!value.empty() && value.size() <= kLongestRegionName &&
                value.find('=') == std::string_view::npos,
            "text of 1 to 64 bytes, with no equals sign");
    options.name = value;
  } else if (key == "stride") {
    options.stride = word.ends_with('%') ? 0 : parse_size(word, system).value_or(0);
    require(options.stride > 0, "a size above 0, such as 65536 or 2MiB");
  } else if (key == "hugetlb") {
    require(word == "never" || word == "prefer" || word == "require", "never, prefer or require");
    options.hugetlb = word == "prefer" ? backing::Hugetlb::prefer : backing::Hugetlb::never;
    if (word == "require") options.hugetlb = backing::Hugetlb::require;
  } else if (key == "background") {
    require(word == "yes" || word == "no", "yes or no");
    options.in_background = word == "yes";
  } else {
    throw Error(PINLEDGER_BAD_OPTION,
                concat("unknown option ", in_quotes(key),
                       ". A region's options are name, stride, hugetlb and background"));
  }
}

}  // namespace

RegionOptions parse_region_options(std::string_view text, const os::System& system) {
  RegionOptions options;
  while (!text.empty()) {
    std::string_view option = trimmed(take_until(text, ','));
    if (option.empty()) continue;
    const std::string key = to_word(take_until(option, '='));
    apply_region_option(key, trimmed(option), options, system);
  }
  return options;
}

}  // namespace pinledger::detail
