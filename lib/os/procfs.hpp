#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "os/maps.hpp"

namespace pinledger::os {

using Pid = int;

/// Stands for the calling process, whatever its number is in that procfs.
inline constexpr Pid kSelf = 0;

/// The node's long-term page references, in bytes. Each counter lags by some pages for each CPU.
struct PinCounters {
  std::uint64_t acquired = 0;
  std::uint64_t released = 0;
};

/// How a process began.
struct Birth {
  bool has_run_exec = false;     ///< since its fork, so that it has none of its parent's mappings
  std::uint64_t tick = 0;        ///< since boot, which no step of the clock changes
  std::uint64_t by_unix_ms = 0;  ///< it was forked before this time, by up to a clock tick
};

/// The number after `key` at the start of a line, as in meminfo, status, vmstat and memory.stat.
/// One given in kB is returned in bytes.
std::optional<std::uint64_t> find_figure(std::string_view text, std::string_view key);

/// Reads a procfs, or a copy of one. What can't be read is absent.
class Procfs {
 public:
  explicit Procfs(std::string root) : root_(std::move(root)) {}

  [[nodiscard]] std::string path(Pid pid, std::string_view name) const;
  [[nodiscard]] std::optional<std::string> read(Pid pid, std::string_view name) const;
  [[nodiscard]] std::optional<std::string> read(std::string_view name) const;

  // A main thread that has ended before the others shows no memory, environment, mounts or root.
  // These turn to another thread then.

  /// Within the folder of the process that has this `status`: empty, or "task/N/".
  [[nodiscard]] std::string folder_of_living_thread(Pid pid, std::string_view status) const;
  [[nodiscard]] std::optional<std::string> read_of_living_thread(Pid pid,
                                                                 std::string_view name) const;
  /// The path to put before one that the process sees.
  [[nodiscard]] std::string root_of(Pid pid) const;

  /// The calling process's number in this procfs.
  [[nodiscard]] std::optional<Pid> own_pid() const;

  /// The inode of a process's PID namespace.
  [[nodiscard]] std::optional<std::uint64_t> pid_namespace(Pid pid) const;

  /// Whether it is known to show just one PID namespace below the node's own.
  [[nodiscard]] bool is_of_a_container() const;

  /// In rising order.
  [[nodiscard]] std::optional<std::vector<Pid>> pids() const;
  [[nodiscard]] std::optional<std::string> process_name(Pid pid) const;
  [[nodiscard]] std::optional<Birth> birth(Pid pid) const;

  [[nodiscard]] std::optional<Mappings> mappings(Pid pid) const;

  /// The calling process's mappings that overlap `range`; their paths may be missing. From Linux
  /// 6.11 on, its time does not grow with the number of other mappings.
  [[nodiscard]] std::optional<Mappings> own_mappings_in(Range range) const;

  /// With resident bytes. The kernel walks page tables for it: about 5 ms for each GiB.
  [[nodiscard]] std::optional<Mappings> resident_mappings(Pid pid) const;

  /// When the file behind a mapping was made. For shared anonymous memory that takes Linux 5.18,
  /// and for any CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN.
  [[nodiscard]] std::optional<std::uint64_t> made_unix_ms(Pid pid, const Mapping& mapping) const;

  [[nodiscard]] std::optional<PinCounters> pin_counters() const;

 private:
  [[nodiscard]] std::optional<Mappings> read_mappings(Pid pid, std::string_view name) const;

  std::string root_;
};

}  // namespace pinledger::os
