// Reads files whose absence has a meaning, such as "no limit". So a file that exists, and can't be
// opened only because no descriptor is free, must not look absent.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <pinledger/error.hpp>

namespace pinledger::os {

/// The process or the node has as many files open as it may. Its status is SYSTEM_ERROR.
class OutOfDescriptors : public Error {
 public:
  explicit OutOfDescriptors(const std::string& message) : Error(PINLEDGER_SYSTEM_ERROR, message) {}
};

/// Call it when opening `path` has just failed. It looks at errno.
void throw_if_out_of_descriptors(const std::string& path);

// Like read_file, read_number and list_directory, but these throw OutOfDescriptors.
std::optional<std::string> read_kernel_file(const std::string& path);
std::optional<std::uint64_t> read_kernel_number(const std::string& path);
std::vector<std::string> list_kernel_folder(const std::string& path);

}  // namespace pinledger::os
