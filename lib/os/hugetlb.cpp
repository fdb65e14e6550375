#include "os/hugetlb.hpp"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <bit>

#include "base/text.hpp"

namespace pinledger::os {
namespace {

bool is_mounted_hugetlbfs(std::uint64_t device, const Procfs& procfs) {
  const std::string number = concat(major(device), ":", minor(device));
  const std::string mounts = procfs.read_of_living_thread(kSelf, "mountinfo").value_or("");
  for (std::string_view text = mounts; !text.empty();) {
    std::string_view line = take_until(text, '\n');
    take_word(line);
    take_word(line);
    if (take_word(line) == number) return line.find(" - hugetlbfs ") != std::string_view::npos;
  }
  return false;
}

/// MAP_HUGETLB, MFD_HUGETLB and SHM_HUGETLB use a hidden mount for each page size. An empty file
/// that is made there shows its device.
bool is_hidden_hugetlbfs(std::uint64_t device, const std::string& sysfs) {
  constexpr unsigned kSizeShift = 26;  // MFD_HUGE_SHIFT
  const auto sizes = list_directory(sysfs + "/kernel/mm/hugepages");
  for (const std::string& name : sizes.value_or(std::vector<std::string>{})) {
    std::string_view text = name;  // "hugepages-2048kB"
    take_until(text, '-');
    const auto kibibytes = parse_number(take_until(text, 'k'));
    if (!kibibytes) continue;
    const auto size_bits = static_cast<unsigned>(std::countr_zero(*kibibytes * 1024));
    const File probe(
        ::memfd_create("probe", MFD_CLOEXEC | MFD_HUGETLB | (size_bits << kSizeShift)));
    if (const auto status = probe.status(); status && status->id.device == device) return true;
  }
  return false;
}

}  // namespace

bool is_hugetlb(const Mapping& mapping, const System& system) {
  constexpr std::size_t kSmallestPage = std::size_t{64} << 10U;  // Arm's
  if (mapping.file == FileId{} || major(mapping.file.device) != 0 ||
      (mapping.range.begin | mapping.range.bytes) % kSmallestPage != 0) {
    return false;
  }
  return mapping.path.starts_with("/anon_hugepage") ||
         is_mounted_hugetlbfs(mapping.file.device, Procfs(system.procfs)) ||
         is_hidden_hugetlbfs(mapping.file.device, system.sysfs);
}

}  // namespace pinledger::os
