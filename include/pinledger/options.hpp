#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <pinledger/status.h>
#include <pinledger/units.hpp>

namespace pinledger {

/// How a slab is made. Ledgers store these numbers.
enum class Backing : std::uint8_t {
  host_alloc = 0,
  huge_pages = 1,
  vmm = 2,
  pageable = 3,
  registered = 4,  ///< a Region, or a range given to Pool::pin; not a value of the `backing` option
  automatic = 5,   ///< the option's value `auto`; each slab is then huge_pages or host_alloc
};

enum class Fallback : std::uint8_t { none, pageable };
enum class Fork : std::uint8_t { hide, share };

inline constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();
inline constexpr std::chrono::milliseconds kNever = std::chrono::milliseconds::max();
inline constexpr int kNumaAuto = -1;
inline constexpr int kNumaOff = -2;

/// A pool's settings. option_table() describes each, and an empty optional means "automatic".
///
/// Built programs depend on this layout, so it never gets another field. Newer options are set as
/// text: see Pool's constructors.
// NOLINTBEGIN(readability-redundant-member-init): the braces let callers leave fields out
struct Options {
  std::string name = "default";
  std::optional<int> device{};
  Backing backing = Backing::host_alloc;
  Fallback fallback = Fallback::none;
  Fork fork = Fork::hide;
  std::optional<std::size_t> budget{};
  std::string group{};
  std::optional<std::size_t> group_budget{};
  std::size_t max_spare = 32_MiB;
  std::optional<std::chrono::milliseconds> release_after{};
  std::chrono::milliseconds leak_age = std::chrono::minutes(10);
  int numa = kNumaAuto;
  std::size_t sample_every = 512_KiB;
  std::string record{};
  std::optional<std::size_t> headroom{};
  std::chrono::milliseconds wait_timeout = std::chrono::seconds(5);
};
// NOLINTEND(readability-redundant-member-init)

/// Applies "key=value,..." to `base`. Throws Error(BAD_OPTION), naming the key or the value, also
/// for an option that Options has no field for.
/// Some faults, such as options that exclude each other, show only when a pool is made.
/// Thread-safe.
[[nodiscard]] PINLEDGER_API Options parse_options(std::string_view text, Options base = {});

struct OptionInfo {
  std::string_view key;
  std::string_view default_value;
  std::string_view values;
  std::string_view meaning;
};

/// Every option.
[[nodiscard]] PINLEDGER_API std::span<const OptionInfo> option_table() noexcept;

/// The name used in options and in the `backing` label.
[[nodiscard]] constexpr std::string_view name_of(Backing backing) noexcept {
  switch (backing) {
    case Backing::host_alloc:
      return "host_alloc";
    case Backing::huge_pages:
      return "huge_pages";
    case Backing::vmm:
      return "vmm";
    case Backing::pageable:
      return "pageable";
    case Backing::registered:
      return "registered";
    case Backing::automatic:
      return "auto";
  }
  return "unknown";
}

}  // namespace pinledger
