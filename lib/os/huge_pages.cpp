#include "os/huge_pages.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/text.hpp"
#include "os/file.hpp"

namespace pinledger::os {
namespace {

std::string huge_page_setting(const std::string& sysfs, std::string_view name) {
  return concat(sysfs, "/kernel/mm/transparent_hugepage/", name);
}

/// Such a file lists every mode, with the chosen one in brackets. Empty if it can't be read.
std::string chosen_mode(const std::string& path) {
  const std::string modes = read_file(path).value_or("");
  std::string_view rest = modes;
  take_until(rest, '[');
  return std::string(take_until(rest, ']'));
}

std::optional<std::string> why_no_huge_pages_at_all(const std::string& sysfs) {
  // A further bit means "except where the program asks for them", which we do.
  if (::prctl(PR_GET_THP_DISABLE, 0UL, 0UL, 0UL, 0UL) == 1) {
    return "huge pages are turned off for this process, by prctl(PR_SET_THP_DISABLE)";
  }
  if (chosen_mode(huge_page_setting(sysfs, "enabled")).empty()) {
    return "the kernel shows no transparent huge pages";
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> why_no_private_huge_pages(const std::string& sysfs) {
  if (auto cause = why_no_huge_pages_at_all(sysfs)) return cause;
  const std::string path = huge_page_setting(sysfs, "enabled");
  if (chosen_mode(path) != "never") return std::nullopt;
  return "huge pages are turned off. Write madvise to " + path;
}

std::optional<std::string> why_no_shared_huge_pages(const std::string& sysfs) {
  if (auto cause = why_no_huge_pages_at_all(sysfs)) return cause;
  // The kernel checks that it knows the advice before it sees that the range is empty.
  if (::madvise(nullptr, 0, kCollapseAdvice) != 0) {
    return "the kernel can't put shared memory on huge pages, which takes Linux 6.1";
  }
  const std::string path = huge_page_setting(sysfs, "shmem_enabled");
  if (chosen_mode(path) != "deny") return std::nullopt;
  return concat("huge pages are denied to shared memory. Write never to ", path,
                ", which allows them only on request");
}

}  // namespace pinledger::os
