#include "os/procfs.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "base/text.hpp"
#include "os/file.hpp"
#include "os/memory.hpp"
#include "os/system.hpp"

namespace pinledger::os {
namespace {

template <class Time>
std::uint64_t in_milliseconds(const Time& time) {
  return static_cast<std::uint64_t>(time.tv_sec) * 1000 +
         static_cast<std::uint64_t>(time.tv_nsec) / 1'000'000;
}

std::uint64_t boot_unix_ms() {
  timespec uptime{};
  ::clock_gettime(CLOCK_BOOTTIME, &uptime);
  return unix_milliseconds() - in_milliseconds(uptime);
}

/// Numbered as in proc(5). The second is the name, which may hold anything.
std::optional<std::uint64_t> field_of_stat(std::string_view stat, int number) {
  stat.remove_prefix(stat.rfind(')') + 1);
  for (int field = 3; field < number; ++field) take_word(stat);
  return parse_number(take_word(stat));
}

}  // namespace

std::optional<std::uint64_t> find_figure(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    std::string_view name = take_word(line);
    if (name.ends_with(':')) name.remove_suffix(1);
    if (name != key) continue;
    const auto value = parse_number(take_word(line));
    return value && take_word(line) == "kB" ? *value * 1024 : value;
  }
  return std::nullopt;
}

std::string Procfs::path(Pid pid, std::string_view name) const {
  return concat(root_, "/", pid == kSelf ? "self" : std::to_string(pid), "/", name);
}

std::optional<std::string> Procfs::read(Pid pid, std::string_view name) const {
  return read_file(path(pid, name));
}

std::optional<std::string> Procfs::read(std::string_view name) const {
  return read_file(concat(root_, "/", name));
}

std::string Procfs::folder_of_living_thread(Pid pid, std::string_view status) const {
  if (find_figure(status, "RssAnon") || find_figure(status, "Threads") <= 1U) return "";
  const auto threads = list_directory(path(pid, "task"));
  if (!threads) return "";
  const auto living = std::find_if(threads->begin(), threads->end(), [&](const auto& thread) {
    return find_figure(read(pid, concat("task/", thread, "/status")).value_or(""), "RssAnon");
  });
  return living != threads->end() ? concat("task/", *living, "/") : "";
}

std::optional<std::string> Procfs::read_of_living_thread(Pid pid, std::string_view name) const {
  auto text = read(pid, name);
  if (text && !text->empty()) return text;
  const std::string thread = folder_of_living_thread(pid, read(pid, "status").value_or(""));
  return thread.empty() ? text : read(pid, concat(thread, name));
}

std::string Procfs::root_of(Pid pid) const {
  if (status_of(path(pid, "root/."))) return path(pid, "root");
  return path(pid, folder_of_living_thread(pid, read(pid, "status").value_or("")) + "root");
}

std::optional<Pid> Procfs::own_pid() const {
  const std::string target = read_link(root_ + "/self").value_or("");
  return parse_number<Pid>(base_name(target));
}

std::optional<std::uint64_t> Procfs::pid_namespace(Pid pid) const {
  const std::string target = read_link(path(pid, "ns/pid")).value_or("");
  std::string_view text = target;  // "pid:[4026531836]"
  take_until(text, '[');
  return parse_number(take_until(text, ']'));
}

bool Procfs::is_of_a_container() const {
  constexpr std::uint64_t kOfTheNode = 0xeffffffc;  // PROC_PID_INIT_INO
  // Pid 1 is the one to ask, since we may have the node's procfs mounted. Not every user may.
  const auto of_init = pid_namespace(1);
  return (of_init ? of_init : pid_namespace(kSelf)).value_or(kOfTheNode) != kOfTheNode;
}

std::optional<std::vector<Pid>> Procfs::pids() const {
  const auto names = list_directory(root_);
  if (!names) return std::nullopt;
  std::vector<Pid> pids;
  for (const std::string& name : *names) {
    if (const auto pid = parse_number<Pid>(name); pid && *pid > 0) pids.push_back(*pid);
  }
  std::sort(pids.begin(), pids.end());
  return pids;
}

std::optional<std::string> Procfs::process_name(Pid pid) const {
  auto name = read(pid, "comm");
  if (name && name->ends_with('\n')) name->pop_back();
  return name;
}

std::optional<Birth> Procfs::birth(Pid pid) const {
  constexpr std::uint64_t kForkedWithNoExec = 0x40;  // PF_FORKNOEXEC
  const std::string stat = read(pid, "stat").value_or("");
  const auto flags = field_of_stat(stat, 9);
  const auto ticks = field_of_stat(stat, 22);
  // A sandbox that imitates procfs writes zero for what it does not know.
  if (!flags || ticks.value_or(0) == 0) return std::nullopt;
  const auto ticks_a_second = static_cast<std::uint64_t>(::sysconf(_SC_CLK_TCK));
  return Birth{.has_run_exec = (*flags & kForkedWithNoExec) == 0,
               .tick = *ticks,
               .by_unix_ms = boot_unix_ms() + 1 + (*ticks + 1) * 1000 / ticks_a_second};
}

std::optional<std::uint64_t> Procfs::made_unix_ms(Pid pid, const Mapping& mapping) const {
  const std::string link = path(pid, concat("map_files/", format_hex(mapping.range.begin), "-",
                                            format_hex(mapping.range.end())));
  struct statx status {};
  if (::statx(AT_FDCWD, link.c_str(), 0, STATX_BTIME, &status) != 0 ||
      (status.stx_mask & STATX_BTIME) == 0) {
    return std::nullopt;
  }
  return in_milliseconds(status.stx_btime);
}

std::optional<Mappings> Procfs::mappings(Pid pid) const { return read_mappings(pid, "maps"); }

std::optional<Mappings> Procfs::own_mappings_in(Range range) const {
  if (auto found = query_mappings(File::open(path(kSelf, "maps"), O_RDONLY), range)) return found;
  const auto all = mappings(kSelf);
  if (!all) return std::nullopt;
  const auto found = overlapping(*all, range);
  return Mappings(found.begin(), found.end());
}

std::optional<Mappings> Procfs::resident_mappings(Pid pid) const {
  return read_mappings(pid, "smaps");
}

std::optional<Mappings> Procfs::read_mappings(Pid pid, std::string_view name) const {
  const auto text = read_of_living_thread(pid, name);
  if (!text) return std::nullopt;
  return parse_mappings(*text);
}

std::optional<PinCounters> Procfs::pin_counters() const {
  const std::string text = read("vmstat").value_or("");
  const auto acquired = find_figure(text, "nr_foll_pin_acquired");
  const auto released = find_figure(text, "nr_foll_pin_released");
  if (!acquired || !released) return std::nullopt;
  return PinCounters{*acquired * page_size(), *released * page_size()};
}

}  // namespace pinledger::os
