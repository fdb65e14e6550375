#include "exporter/command/debug_info.hpp"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <span>

namespace pinledger::exporter {
namespace {

template <class T>
using FromMalloc = std::unique_ptr<T, decltype([](void* memory) { std::free(memory); })>;

// Separate debug files are found by build id alone, and never by a path that a file names.
constexpr Dwfl_Callbacks kCallbacks{nullptr, dwfl_build_id_find_debuginfo, nullptr, nullptr};

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

std::string demangled(const char* name) {
  if (name == nullptr || !std::string_view(name).starts_with("_Z")) return text_of(name);
  const FromMalloc<char> plain(abi::__cxa_demangle(name, nullptr, nullptr, nullptr));
  return plain ? plain.get() : name;
}

std::string function_name(Dwarf_Die& function) {
  Dwarf_Attribute attribute;
  const char* linked =
      dwarf_formstring(dwarf_attr_integrate(&function, DW_AT_linkage_name, &attribute));
  return linked != nullptr ? demangled(linked) : text_of(dwarf_diename(&function));
}

Dwarf_Word number_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value);
  return value;
}

/// Clang leaves out the index that dwfl_module_addrdie needs.
Dwarf_Die* find_unit(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
  Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
  if (unit != nullptr) return unit;
  while ((unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr) {
    if (dwarf_haspc(unit, address - bias) == 1) break;
  }
  return unit;
}

/// Each inlined function gives its name to the last line, and the place of its call to a new one.
void add_inlined_calls(Dwarf_Die& unit, Dwarf_Addr address, std::vector<SourceLine>& lines) {
  Dwarf_Die* found = nullptr;
  if (dwarf_getscopes(&unit, address, &found) <= 0) return;
  const FromMalloc<Dwarf_Die> innermost(found);
  const int count = dwarf_getscopes_die(innermost.get(), &found);
  if (count <= 0) return;
  const FromMalloc<Dwarf_Die> scopes(found);
  Dwarf_Files* files = nullptr;
  if (dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return;
  for (Dwarf_Die& scope : std::span(found, static_cast<std::size_t>(count))) {
    if (dwarf_tag(&scope) == DW_TAG_subprogram) return;
    if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
    lines.back().function = function_name(scope);
    SourceLine& caller = lines.emplace_back();
    caller.file =
        text_of(dwarf_filesrc(files, number_of(scope, DW_AT_call_file), nullptr, nullptr));
    caller.line = number_of(scope, DW_AT_call_line);
  }
}

}  // namespace

DebugInfo::DebugInfo(const os::File& file) : session_(dwfl_begin(&kCallbacks), dwfl_end) {
  const int copy = ::fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
  module_ = dwfl_report_elf(session_.get(), "module", "module", copy, 0, true);
  if (module_ == nullptr) ::close(copy);  // otherwise libdw owns it
  dwfl_report_end(session_.get(), nullptr, nullptr);
}

std::string DebugInfo::build_id() const {
  const unsigned char* bytes = nullptr;
  GElf_Addr where = 0;
  const int length = dwfl_module_build_id(module_, &bytes, &where);
  return length > 0 ? std::string(bytes, bytes + length) : std::string();
}

std::vector<SourceLine> DebugInfo::lines_at(std::uint64_t address) const {
  const auto [entry, is_new] = known_.try_emplace(address);
  if (is_new) entry->second = look_up(address);
  return entry->second;
}

std::vector<SourceLine> DebugInfo::look_up(std::uint64_t address) const {
  std::vector<SourceLine> lines(1);
  if (module_ == nullptr) return lines;
  Dwarf_Addr bias = 0;
  if (Dwarf_Die* unit = find_unit(module_, address, bias)) {
    Dwarf_Line* row = dwarf_getsrc_die(unit, address - bias);
    if (int number = 0; row != nullptr && dwarf_lineno(row, &number) == 0) {
      lines[0].file = text_of(dwarf_linesrc(row, nullptr, nullptr));
      lines[0].line = static_cast<std::uint64_t>(number);
    }
    add_inlined_calls(*unit, address - bias, lines);
  }
  lines.back().function = demangled(dwfl_module_addrname(module_, address));
  return lines;
}

}  // namespace pinledger::exporter
