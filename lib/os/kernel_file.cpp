#include "os/kernel_file.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "os/file.hpp"

namespace pinledger::os {

void throw_if_out_of_descriptors(const std::string& path) {
  const int error = errno;
  if (error != EMFILE && error != ENFILE) return;
  throw OutOfDescriptors(concat("can't open ", in_quotes(path), ": ", describe_errno(error)));
}

std::optional<std::string> read_kernel_file(const std::string& path) {
  errno = 0;
  auto text = read_file(path);
  if (!text) throw_if_out_of_descriptors(path);
  return text;
}

std::optional<std::uint64_t> read_kernel_number(const std::string& path) {
  const auto text = read_kernel_file(path);
  return text ? parse_number(trimmed(*text)) : std::nullopt;
}

std::vector<std::string> list_kernel_folder(const std::string& path) {
  auto names = list_directory(path);
  if (names) return std::move(*names);
  throw_if_out_of_descriptors(path);
  return {};
}

}  // namespace pinledger::os
