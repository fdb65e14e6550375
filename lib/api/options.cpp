#include "api/options.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <initializer_list>

#include <pinledger/error.hpp>

#include "api/option_values.hpp"
#include "backing/kind.hpp"
#include "base/text.hpp"
#include "ledger/books.hpp"
#include "ledger/watch_tags.hpp"
#include "os/numa.hpp"

namespace pinledger {
namespace {

using detail::to_word;

struct Value {
  std::string_view text;  // as written, without the spaces around it
  std::string word;       // in lower case, with no spaces
  const os::System& system;

  [[nodiscard]] auto size() const { return detail::parse_size(word, system); }
  [[nodiscard]] auto time() const { return detail::parse_time(word); }
  [[nodiscard]] std::optional<int> index() const {
    const auto number = parse_number<int>(word);
    return number >= 0 ? number : std::nullopt;
  }
  template <class T>
  [[nodiscard]] std::optional<T> one_of(
      std::initializer_list<std::pair<std::string_view, T>> choices) const {
    for (const auto& [name, choice] : choices) {
      if (word == name) return choice;
    }
    return std::nullopt;
  }
};

template <class Field, class T>
bool set(Field& field, const std::optional<T>& parsed) {
  if (parsed) field = *parsed;
  return parsed.has_value();
}

template <class T>
bool set_or_auto(std::optional<T>& field, const Value& value, const std::optional<T>& parsed) {
  if (!parsed && value.word != "auto") return false;
  field = parsed;
  return true;
}

bool set_text(std::string& field, const Value& value) {
  field = value.text;
  return true;
}

struct Row {
  OptionInfo info;
  bool (*apply)(Settings&, const Value&) = nullptr;
  bool is_field_of_options = true;
};

// The one definition of the options. A test keeps docs/options.md equal to it.
constexpr std::array kRows{
    Row{{"name", "default", "text of 1 to 127 bytes",
         "The `pool` label. A second pool of the same name in a process gets `-2`."},
        [](Settings& o, const Value& v) { return set_text(o.name, v); }},
    Row{{"device", "auto", "a GPU's number, or auto",
         "The owner's GPU. `auto` is the one current when memory is first needed, else one that is "
         "active, else 0."},
        [](Settings& o, const Value& v) { return set_or_auto(o.device, v, v.index()); }},
    Row{{"backing", "host_alloc", "auto, host_alloc, huge_pages, vmm or pageable",
         "How slabs are made. `auto` takes `huge_pages` where those can be had quickly, and "
         "otherwise `host_alloc`. It is the drop-in pool's default."},
        [](Settings& o, const Value& v) {
          return set(o.backing, v.one_of<Backing>({{"auto", Backing::automatic},
                                                   {"host_alloc", Backing::host_alloc},
                                                   {"huge_pages", Backing::huge_pages},
                                                   {"vmm", Backing::vmm},
                                                   {"pageable", Backing::pageable}}));
        }},
    Row{{"fallback", "none", "none or pageable",
         "What to use when there is no driver, or it refuses a pin. Each fallback is counted, and "
         "labelled `pageable`."},
        [](Settings& o, const Value& v) {
          return set(o.fallback, v.one_of<Fallback>(
                                     {{"none", Fallback::none}, {"pageable", Fallback::pageable}}));
        }},
    Row{{"fork", "hide", "hide or share", "Whether forked children see the slabs."},
        [](Settings& o, const Value& v) {
          return set(o.fork, v.one_of<Fork>({{"hide", Fork::hide}, {"share", Fork::share}}));
        }},
    Row{{"budget", "auto", "a size above 0, or auto",
         "The most that reserved and unreleased bytes may add up to. `auto` is 90% of the memory "
         "limit."},
        [](Settings& o, const Value& v) { return set_or_auto(o.budget, v, v.size()); }},
    Row{{"group", "", "up to 127 letters, digits, dots, dashes and underscores",
         "The pools of one user with the same group and `PINLEDGER_DIR` share `group_budget`."},
        [](Settings& o, const Value& v) { return set_text(o.group, v); }},
    Row{{"group_budget", "", "a size above 0", "The budget of the whole group, across processes."},
        [](Settings& o, const Value& v) {
          if (v.word.empty()) o.group_budget.reset();
          return v.word.empty() || set(o.group_budget, v.size());
        }},
    Row{{"max_spare", "32MiB", "a size",
         "Before it grows, the pool releases empty slabs beyond this. With `unlimited` it never "
         "unpins just to grow."},
        [](Settings& o, const Value& v) { return set(o.max_spare, v.size()); }},
    Row{{"release_after", "auto", "a time, or auto",
         "Releases a slab that has been empty for this long. `auto` is 30s for `vmm`, and never "
         "for the others, whose unpin can freeze the process."},
        [](Settings& o, const Value& v) { return set_or_auto(o.release_after, v, v.time()); }},
    Row{{"leak_age", "10m", "a time",
         "A block that is live for longer counts as aged. A line that keeps growing for this "
         "long is called a leak, or sooner if it grows fast."},
        [](Settings& o, const Value& v) { return set(o.leak_age, v.time()); }},
    Row{{"numa", "auto", "a node's number, auto or off",
         "The NUMA node preferred for slabs. `auto` is the one nearest the owner's GPU, unless the "
         "thread has a policy of its own."},
        [](Settings& o, const Value& v) {
          return set(o.numa, v.index()) ||
                 set(o.numa, v.one_of<int>({{"auto", kNumaAuto}, {"off", kNumaOff}}));
        }},
    Row{{"sample_every", "512KiB", "a size",
         "The most bytes, on average, between two allocations whose stack is kept, unless the "
         "thread is very busy. 1 keeps all, and 0 none."},
        [](Settings& o, const Value& v) { return set(o.sample_every, v.size()); }},
    Row{{"record", "", "a folder",
         "Keeps the pool's history there, for `pinledger report --from`. It survives SIGKILL."},
        [](Settings& o, const Value& v) { return set_text(o.record, v); }},
    Row{{"headroom", "auto", "a size, or auto",
         "The room that growth leaves under each memory limit. `auto` is 5% of that limit, up to "
         "4 GiB."},
        [](Settings& o, const Value& v) { return set_or_auto(o.headroom, v, v.size()); }},
    Row{{"wait_timeout", "5s", "a time",
         "How long an allocation waits for pending blocks before it fails, and a pool before it "
         "ends."},
        [](Settings& o, const Value& v) { return set(o.wait_timeout, v.time()); }},
    Row{{"on_busy_gpu", "wait", "wait or grow",
         "A release waits for running kernels. With `grow`, an allocation releases slabs only when "
         "the GPU is idle, and otherwise keeps them. That is the drop-in pool's default."},
        [](Settings& o, const Value& v) {
          return set(o.on_busy_gpu,
                     v.one_of<OnBusyGpu>({{"wait", OnBusyGpu::wait}, {"grow", OnBusyGpu::grow}}));
        },
        false},
};

constexpr auto kInfos = [] {
  std::array<OptionInfo, kRows.size()> infos{};
  std::transform(kRows.begin(), kRows.end(), infos.begin(),
                 [](const Row& row) { return row.info; });
  return infos;
}();

[[noreturn]] void refuse(const std::string& message) { throw Error(PINLEDGER_BAD_OPTION, message); }

const Row& find_row(std::string_view key, std::string_view as_written) {
  for (const Row& row : kRows) {
    if (row.info.key == key) return row;
  }
  std::string known;
  for (const Row& row : kRows) known += concat(known.empty() ? "" : ", ", row.info.key);
  refuse(concat("unknown option ", in_quotes(as_written), ". The options are ", known));
}

[[noreturn]] void refuse_value(std::string_view key, std::string_view value) {
  const std::string_view values = find_row(key, key).info.values;
  std::string_view examples;
  if (values.starts_with("a size")) examples = ". Sizes are like 512MiB, 4G, 4GB, 50% or unlimited";
  if (values.starts_with("a time")) examples = ". Times are like 500ms, 30s, 10m, 2h or never";
  refuse(
      concat("bad value ", in_quotes(value), " for option ", key, ": it takes ", values, examples));
}

std::string_view trimmed_end(std::string_view text, std::string_view of = " \t\r\n") {
  return text.substr(0, text.find_last_not_of(of) + 1);
}

bool is_key(std::string_view word) {
  return std::ranges::any_of(kRows, [&](const Row& row) { return row.info.key == word; });
}

/// A word that differs from a key by one letter, or by two that are swapped.
bool is_misspelt(std::string_view word, std::string_view key) {
  const auto same_start =
      static_cast<std::size_t>(std::ranges::mismatch(word, key).in1 - word.begin());
  word.remove_prefix(same_start);
  key.remove_prefix(same_start);
  while (!word.empty() && !key.empty() && word.back() == key.back()) {
    word.remove_suffix(1);
    key.remove_suffix(1);
  }
  return (word.size() <= 1 && key.size() <= 1) ||
         (word.size() == 2 && key.size() == 2 && word[0] == key[1] && word[1] == key[0]);
}

/// In "name=train budgte=1M", a budget is meant, and must not be lost in silence.
void refuse_if_misspelt(const std::string& word, std::string_view value) {
  constexpr std::size_t kShortestTelling = 5;  // "work" is no slip for "fork"
  for (const Row& row : kRows) {
    if (row.info.key.size() < kShortestTelling || !is_misspelt(word, row.info.key)) continue;
    refuse(concat("in ", in_quotes(value), ", ", in_quotes(word), " looks like the option ",
                  row.info.key, ", misspelt"));
  }
}

/// Finds a second option within a value, as in "train budget=1M". Returns where it starts, or npos.
/// An equals sign alone does not start one, since names and paths have those too.
std::size_t find_next_option(std::string_view value) {
  constexpr std::string_view kSeparators = " \t\r\n;";
  constexpr std::string_view kWrongSeparators = "&|:";
  for (std::size_t equals = value.find('='); equals != std::string_view::npos;
       equals = value.find('=', equals + 1)) {
    const std::string_view before = trimmed_end(value.substr(0, equals));
    const std::size_t gap = before.find_last_of(concat(kSeparators, kWrongSeparators));
    if (gap == std::string_view::npos) continue;
    if (const std::string word = to_word(before.substr(gap + 1)); !is_key(word)) {
      refuse_if_misspelt(word, value);
      continue;
    }
    if (kSeparators.find(before[gap]) != std::string_view::npos) return gap + 1;
    refuse(concat("options are separated by commas, not by ", in_quotes(before.substr(gap, 1)),
                  ", in ", in_quotes(value)));
  }
  return std::string_view::npos;
}

enum class Keys { all, fields_of_options };

/// Applies the first option of `text`, and returns the rest.
std::string_view apply_first(std::string_view text, Settings& settings, Keys keys,
                             const os::System& system) {
  if (text.find('=') == std::string_view::npos) {
    refuse(concat("option ", in_quotes(text), " has no value: write key=value"));
  }
  const std::string_view key = trimmed(take_until(text, '='));
  const Row& row = find_row(to_word(key), key);
  if (keys == Keys::fields_of_options && !row.is_field_of_options) {
    refuse(concat("pinledger::Options has no field for the option ", row.info.key,
                  ". Give it in PINLEDGER_OPTIONS, or as the second argument of Pool's "
                  "constructor"));
  }
  const std::size_t next = std::min(find_next_option(text), text.size());
  const std::string_view own = trimmed(trimmed_end(text.substr(0, next), " \t\r\n;"));
  if (!row.apply(settings, {own, to_word(own), system})) refuse_value(row.info.key, own);
  return text.substr(next);
}

Settings apply(std::string_view text, Settings settings, Keys keys, const os::System& system) {
  constexpr std::size_t kLongestText = 16384;
  if (text.size() > kLongestText) refuse("the options are longer than 16,384 bytes");
  while (!text.empty()) {
    for (std::string_view part = trimmed(take_until(text, ',')); !part.empty();) {
      part = apply_first(part, settings, keys, system);
    }
  }
  return settings;
}

void check_time(std::string_view key, std::chrono::milliseconds time) {
  if (time != kNever && (time.count() < 0 || time > detail::kLongestTime)) {
    refuse_value(key, concat(time.count(), "ms"));
  }
}

/// For what the Options struct can hold and the text can't, and for what involves two options.
void check(const Options& options, const os::System& system) {
  if (options.name.empty() || options.name.size() > ledger::kLongestName) {
    refuse_value("name", options.name);
  }
  if (options.device && *options.device < 0) refuse_value("device", concat(*options.device));
  if (options.backing > Backing::pageable && options.backing != Backing::automatic) {
    refuse_value("backing", name_of(options.backing));
  }
  if (options.budget == 0U) refuse_value("budget", "0");
  if (options.group_budget == 0U) refuse_value("group_budget", "0");
  if (options.group.size() > ledger::kLongestName ||
      to_word(options.group).size() != options.group.size() ||
      to_word(options.group).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") !=
          std::string::npos) {
    refuse_value("group", options.group);
  }
  if (options.group.empty() == options.group_budget.has_value()) {
    refuse("the options group and group_budget need each other");
  }
  if (options.numa < kNumaOff || options.numa >= os::kMostNumaNodes ||
      (options.numa >= 0 && !os::numa_node_exists(system.sysfs, options.numa))) {
    refuse(concat("numa=", options.numa, ", but this machine has no such node"));
  }
  check_time("release_after", options.release_after.value_or(kNever));
  check_time("leak_age", options.leak_age);
  check_time("wait_timeout", options.wait_timeout);
}

}  // namespace

std::span<const OptionInfo> option_table() noexcept { return kInfos; }

Options parse_options(std::string_view text, Options base) {
  Settings settings = apply(text, {std::move(base)}, Keys::fields_of_options, {});
  return std::move(static_cast<Options&>(settings));
}

Settings detail::parse_settings(std::string_view text, Settings base) {
  return apply(text, std::move(base), Keys::all, {});
}

Settings detail::resolve_settings(Settings settings, const os::System& system) {
  // Under `pinledger run`, a pool's blocks are accounted for as exactly as the driver's are.
  if (const char* folder = ::secure_getenv(ledger::kWatchFolderVariable)) {
    settings.record = folder;
    settings.sample_every = 1;
  }
  const char* overrides = ::secure_getenv("PINLEDGER_OPTIONS");
  try {
    if (overrides != nullptr) settings = apply(overrides, std::move(settings), Keys::all, system);
    check(settings, system);
  } catch (const Error& error) {
    if (overrides == nullptr) throw;
    refuse(concat(error.what(), " (PINLEDGER_OPTIONS is ", in_quotes(overrides), ")"));
  }
  if (!settings.release_after) {
    const backing::Traits& traits = backing::kind_of(settings.backing).traits;
    const bool unpins_freely = traits.needs_owner && !traits.release_waits;
    settings.release_after = unpins_freely ? std::chrono::seconds(30) : kNever;
  }
  return settings;
}

}  // namespace pinledger
