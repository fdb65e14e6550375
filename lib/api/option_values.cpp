#include "api/option_values.hpp"

#include <cmath>

#include <pinledger/options.hpp>

#include "base/text.hpp"
#include "os/memory_limits.hpp"

namespace pinledger::detail {
namespace {

struct Quantity {
  long double number;  // holds any 64-bit integer exactly
  std::string_view unit;
};

std::optional<Quantity> split(std::string_view text) {
  std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const std::string_view unit = text.substr(digits.size());
  const bool has_point = digits.find('.') != std::string_view::npos;
  const std::string_view whole_digits = take_until(digits, '.');
  const auto whole = has_point && whole_digits.empty() ? 0 : parse_number(whole_digits);
  const auto fraction = has_point ? parse_number(digits) : 0;
  if (!whole || !fraction) return std::nullopt;
  const long double scale = std::pow(10.0L, static_cast<long double>(digits.size()));
  return Quantity{static_cast<long double>(*whole) + static_cast<long double>(*fraction) / scale,
                  unit};
}

std::optional<long double> bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const std::size_t power = std::string_view("kmgt").find(unit.front());
  if (power == std::string_view::npos) return std::nullopt;
  unit.remove_prefix(1);
  if (!unit.empty() && unit != "i" && unit != "ib" && unit != "b") return std::nullopt;
  return std::pow(unit == "b" ? 1000.0L : 1024.0L, static_cast<long double>(power + 1));
}

std::optional<long double> milliseconds_in(std::string_view unit) {
  if (unit == "ms") return 1;
  if (unit == "s") return 1e3L;
  if (unit == "m" || unit == "min") return 60e3L;
  if (unit == "h") return 3600e3L;
  if (unit == "d") return 86400e3L;
  return std::nullopt;
}

}  // namespace

std::string to_word(std::string_view text) {
  std::string word;
  for (const char c : text) {
    if (trimmed({&c, 1}).empty()) continue;
    word += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return word;
}

std::optional<std::size_t> parse_size(std::string_view text, const os::System& system) {
  if (text == "unlimited") return kUnlimited;
  const auto quantity = split(text);
  if (!quantity) return std::nullopt;
  std::optional<long double> unit = bytes_in(quantity->unit);
  if (unit == 1 && quantity->number != std::floor(quantity->number)) return std::nullopt;
  if (quantity->unit == "%" && quantity->number <= 100) {
    unit = static_cast<long double>(os::MemoryLimits(system).lowest().bytes) / 100;
  }
  if (!unit || quantity->number * *unit >= 0x1p63L) return std::nullopt;
  return static_cast<std::size_t>(std::llround(quantity->number * *unit));
}

std::optional<std::chrono::milliseconds> parse_time(std::string_view text) {
  if (text == "never") return kNever;
  const auto quantity = split(text);
  if (!quantity) return std::nullopt;
  const auto unit = text == "0" ? 1 : milliseconds_in(quantity->unit);
  if (!unit || quantity->number * *unit > static_cast<long double>(kLongestTime.count())) {
    return std::nullopt;
  }
  return std::chrono::milliseconds(std::llround(quantity->number * *unit));
}

}  // namespace pinledger::detail
