// Building and taking apart text, with no regard to the program's locale.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace pinledger {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

/// Such as "512 B" or "1.50 GiB".
std::string format_bytes(std::uint64_t bytes);
std::string format_hex(std::uint64_t number);
std::string format_address(std::uintptr_t address);
/// Such as "250 ms", "42 s" or "3 h 20 min".
std::string format_duration(std::uint64_t milliseconds);
/// Such as "2031-05-04 03:12:09 UTC".
std::string format_time(std::uint64_t unix_milliseconds);
/// Such as "1 block" or "2 blocks".
std::string counted(std::uint64_t count, std::string_view noun);

/// The text of an errno value.
std::string describe_errno(int error);

/// Valid UTF-8 with no control characters: every byte that would break that becomes \xNN.
std::string printable(std::string_view text);

/// printable(text) between quotes, cut short if it is long.
std::string in_quotes(std::string_view text);

/// The first characters of printable text.
std::string cut_to(std::string_view text, std::size_t characters);

std::string_view trimmed(std::string_view text);

/// Removes and returns what stands before the first `separator`, or all that is left.
std::string_view take_until(std::string_view& text, char separator);

/// Removes and returns the first run of characters other than spaces and tabs.
std::string_view take_word(std::string_view& text);

/// Absent unless all of `text` is one number.
template <class Number = std::uint64_t>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace pinledger
