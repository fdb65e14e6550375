#include "audit/site_name.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "os/file.hpp"

namespace pinledger::audit {

bool is_library_source(std::string_view file) {
  constexpr std::array kFolders{"/site-packages/", "/dist-packages/", "/lib/python3",
                                "/lib64/python3",  "/usr/include/",   "/include/c++/",
                                "<frozen "};
  return std::ranges::any_of(
      kFolders, [&](const char* folder) { return file.find(folder) != std::string_view::npos; });
}

std::string name_without_debug_info(const Subject& /*subject*/, const profile::Stack& stack) {
  if (stack.empty()) return {};
  const auto own = std::ranges::find_if(stack, [](const profile::Frame& frame) {
    return frame.interpreted && !frame.is_producer && !is_library_source(frame.file);
  });
  const profile::Frame& frame = own != stack.end() ? *own : stack.front();
  return printable(frame.interpreted
                       ? concat(frame.file, ":", frame.spot)
                       : concat(os::base_name(frame.file), "+", format_address(frame.spot)));
}

}  // namespace pinledger::audit
