#include "os/cgroup.hpp"

#include <cerrno>
#include <filesystem>

#include "base/text.hpp"
#include "os/kernel_file.hpp"

namespace pinledger::os {
namespace {

bool lists(std::string_view list, std::string_view wanted) {
  while (!list.empty()) {
    if (take_until(list, ',') == wanted) return true;
  }
  return false;
}

/// On a machine with both versions, a controller is v1's if v1 lists it.
std::optional<Cgroup> find_membership(std::string_view text, std::string_view controller) {
  std::optional<Cgroup> unified;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    const std::string_view hierarchy = take_until(line, ':');
    const std::string_view controllers = take_until(line, ':');
    if (lists(controllers, controller)) return Cgroup{std::string(line), {}, true};
    if (hierarchy == "0") unified = Cgroup{std::string(line), {}, false};
  }
  return unified;
}

/// mountinfo writes spaces and backslashes in octal.
std::string unescape(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto code = text.size() >= 4 && text.front() == '\\'
                          ? parse_number<unsigned char>(text.substr(1, 3), 8)
                          : std::nullopt;
    plain += code ? static_cast<char>(*code) : text.front();
    text.remove_prefix(code ? 4 : 1);
  }
  return plain;
}

struct Mount {
  std::string root;  ///< the cgroup at the mount point; empty for the topmost
  std::string directory;
};

/// Negative for a name such as "/../..", which lies above this cgroup namespace.
int depth_of(std::string_view name) {
  int depth = 0;
  while (!name.empty()) {
    const std::string_view part = take_until(name, '/');
    if (!part.empty()) depth += part == ".." ? -1 : 1;
  }
  return depth;
}

/// The cgroup, that many levels below `directory`, that lists `pid`.
std::optional<std::string> find_by_member(const std::string& directory, int levels, Pid pid) {
  if (levels == 0) {
    const std::string members =
        concat("\n", read_kernel_file(directory + "/cgroup.procs").value_or(""));
    if (members.find(concat("\n", pid, "\n")) == std::string::npos) return std::nullopt;
    return "";
  }
  for (const std::string& name : list_kernel_folder(directory)) {
    if (const auto below = find_by_member(concat(directory, "/", name), levels - 1, pid)) {
      return concat("/", name, *below);
    }
  }
  return std::nullopt;
}

std::optional<Mount> find_mount(std::string_view text, const Cgroup& cgroup,
                                std::string_view controller) {
  std::optional<Mount> found;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    for (int field = 0; field < 3; ++field) take_word(line);
    std::string root = unescape(take_word(line));
    std::string directory = unescape(take_word(line));
    while (!line.empty() && take_word(line) != "-") {
    }
    const std::string_view type = take_word(line);
    take_word(line);
    const bool ours =
        cgroup.v1 ? type == "cgroup" && lists(take_word(line), controller) : type == "cgroup2";
    if (root == "/") root.clear();
    // The one nearest the top shows the most ancestors. One above our namespace shows everything.
    const bool reaches = root.starts_with("/..") || (!cgroup.name.starts_with("/..") &&
                                                     (cgroup.name + "/").starts_with(root + "/"));
    if (ours && reaches && (!found || depth_of(root) < depth_of(found->root))) {
      found = Mount{std::move(root), std::move(directory)};
    }
  }
  return found;
}

std::string read_mounts(const Procfs& procfs) {
  if (auto text = read_kernel_file(procfs.path(kSelf, "mountinfo"))) return std::move(*text);
  errno = 0;
  auto text = procfs.read_of_living_thread(kSelf, "mountinfo");
  if (!text) throw_if_out_of_descriptors("mountinfo");
  return text.value_or("");
}

}  // namespace

CgroupFinder::CgroupFinder(const System& system)
    : procfs_(system.procfs), sysfs_(system.sysfs), mounts_(read_mounts(procfs_)) {}

/// In a container that has the host's cgroups mounted, names start from the container's own cgroup,
/// and the kernel does not say which that is. So it is looked for. Empty if it is not found.
std::string CgroupFinder::from_the_top(const std::string& name, const std::string& mount_root,
                                       const std::string& mount_directory) const {
  if (!namespace_root_) {
    namespace_root_ =
        find_by_member(mount_directory, -depth_of(mount_root), procfs_.own_pid().value_or(0))
            .value_or("");
  }
  if (namespace_root_->empty()) return {};
  std::string whole = std::filesystem::path(*namespace_root_ + name).lexically_normal();
  if (whole.size() > 1 && whole.ends_with('/')) whole.pop_back();
  return whole;
}

std::vector<Cgroup> CgroupFinder::memory_cgroups(Pid pid) const {
  return memory_cgroups_in(procfs_.read(pid, "cgroup").value_or(""));
}

std::vector<Cgroup> CgroupFinder::memory_cgroups_in(std::string_view membership) const {
  return cgroups_in(membership, "memory");
}

std::vector<Cgroup> CgroupFinder::cpu_cgroups(Pid pid) const {
  return cgroups_in(procfs_.read(pid, "cgroup").value_or(""), "cpu");
}

std::vector<Cgroup> CgroupFinder::cgroups_in(std::string_view membership,
                                             std::string_view controller) const {
  auto member = find_membership(membership, controller);
  auto mount = member ? find_mount(mounts_, *member, controller) : std::nullopt;
  if (!mount) return {};
  if (mount->directory.starts_with("/sys/")) mount->directory.replace(0, 4, sysfs_);
  if (mount->root.starts_with("/..")) {
    member->name = from_the_top(member->name, std::exchange(mount->root, ""), mount->directory);
  }
  if (!member->name.starts_with('/')) return {};

  std::vector<Cgroup> chain;
  std::string below = member->name == "/" ? "" : member->name.substr(mount->root.size());
  while (true) {
    const std::string name = mount->root + below;
    chain.push_back({name.empty() ? "/" : name, mount->directory + below, member->v1});
    if (below.empty()) return chain;
    below.erase(below.rfind('/'));
  }
}

std::optional<CgroupLimit> read_limit(const Cgroup& cgroup) {
  if (!cgroup.v1) {
    const auto max = read_kernel_number(cgroup.directory + "/memory.max");
    const auto high = read_kernel_number(cgroup.directory + "/memory.high");
    if (high && (!max || *high < *max)) return CgroupLimit{*high, true};
    return max ? std::optional(CgroupLimit{*max, false}) : std::nullopt;
  }
  // This figure includes ancestors that a container can't see.
  auto limit = find_figure(read_kernel_file(cgroup.directory + "/memory.stat").value_or(""),
                           "hierarchical_memory_limit");
  if (!limit) limit = read_kernel_number(cgroup.directory + "/memory.limit_in_bytes");
  constexpr std::uint64_t kMeansNoLimit = std::uint64_t{1} << 62U;
  if (!limit || *limit >= kMeansNoLimit) return std::nullopt;
  return CgroupLimit{*limit, false};
}

std::optional<CgroupUse> read_use(const Cgroup& cgroup) {
  const auto total = read_kernel_number(cgroup.directory +
                                        (cgroup.v1 ? "/memory.usage_in_bytes" : "/memory.current"));
  const auto stat = read_kernel_file(cgroup.directory + "/memory.stat");
  if (!total || !stat) return std::nullopt;
  const auto figure = [&](const char* key) {
    return find_figure(*stat, concat(cgroup.v1 ? "total_" : "", key));
  };
  CgroupUse use{*total, 0, figure(cgroup.v1 ? "rss" : "anon"), figure("shmem")};
  // Not "file" or "cache": those include shared memory, which is what cudaHostAlloc makes.
  for (const char* key : {"active_file", "inactive_file", "slab_reclaimable"}) {
    use.cache += figure(key).value_or(0);
  }
  return use;
}

std::optional<std::uint64_t> read_oom_kills(const Cgroup& cgroup) {
  const char* file = cgroup.v1 ? "/memory.oom_control" : "/memory.events";
  return find_figure(read_kernel_file(cgroup.directory + file).value_or(""), "oom_kill");
}

std::optional<std::size_t> read_cpu_quota(const Cgroup& cgroup) {
  const auto read = [&](const char* name) {
    return std::string(trimmed(read_kernel_file(cgroup.directory + name).value_or("")));
  };
  // Microseconds of CPU time in each period, or "max" or -1, and then the period.
  const std::string both = cgroup.v1
                               ? concat(read("/cpu.cfs_quota_us"), " ", read("/cpu.cfs_period_us"))
                               : read("/cpu.max");
  std::string_view text = both;
  const auto quota = parse_number(take_word(text));
  const auto period = parse_number(take_word(text));
  if (!quota || !period || *quota == 0 || *period == 0) return std::nullopt;
  return (*quota - 1) / *period + 1;
}

}  // namespace pinledger::os
