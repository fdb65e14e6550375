// The calling thread's stack, in a form that another process can turn into lines of source.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/range.hpp"

namespace pinledger::os {

/// Fills the start of `out` with an address within each call, innermost first. Returns that part.
std::span<Address> capture_stack(std::span<Address> out) noexcept;

struct CodePlace {
  std::string module;    ///< the absolute path of a program or a shared library
  std::string build_id;  ///< its bytes; empty if it has none
  Address offset = 0;    ///< the address as the file has it
};

/// Resolves each module's path once, which takes a system call for each folder in it. Keep one for
/// a single stack only, since a library can be unloaded.
class CodeFinder {
 public:
  /// Absent for generated code. Before glibc 2.35 it takes the dynamic loader's lock.
  std::optional<CodePlace> find(Address address);

 private:
  std::map<Address, std::string> paths_;
};

}  // namespace pinledger::os
