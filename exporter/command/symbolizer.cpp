#include "exporter/command/symbolizer.hpp"

#include <unistd.h>

#include "base/text.hpp"

namespace pinledger::exporter {
namespace {

/// A frame between the program's call and the place where the stack was taken.
bool is_plumbing(const SourceLine& line) {
  const auto starts = [&](std::string_view prefix) { return line.function.starts_with(prefix); };
  if (line.file.find("include/pinledger/") != std::string::npos) return true;
  if (os::base_name(line.file) == "cuda_runtime.h") return true;
  if (os::base_name(line.module).starts_with("libcudart")) return true;
  return line.line == 0 &&
         (starts("libcudart_static") || starts("__cudart") || starts("cudaHost") ||
          starts("cudaMallocHost") || starts("cudaFreeHost") || starts("pinledger"));
}

bool is_own_source(const SourceLine& line) { return line.line > 0 && !is_plumbing(line); }

std::string place_of(const SourceLine& line) {
  return line.line > 0 ? concat(line.file, ":", line.line)
                       : concat(os::base_name(line.module), "+", format_address(line.offset));
}

}  // namespace

bool is_users_own(const SourceLine& line) {
  const std::string_view module = os::base_name(line.module);
  const bool is_runtime = module.starts_with("libc.so") || module.starts_with("libstdc++") ||
                          module.starts_with("libpython") || module.starts_with("python");
  return is_own_source(line) && !line.is_producer && !is_runtime &&
         !audit::is_library_source(line.file) && !audit::is_library_source(line.module);
}

const SourceLine& leading_line(std::span<const SourceLine> lines) {
  const auto own = std::ranges::find_if(lines, is_users_own);
  return own != lines.end() ? *own : lines.front();
}

os::File Symbolizer::open_mapped(os::Pid pid, const std::string& path) const {
  for (const os::Mapping& mapping : procfs_.mappings(pid).value_or(os::Mappings{})) {
    if (!mapping.executable || mapping.path != path) continue;
    os::File file = os::File::open_untrusted(procfs_.root_of(pid) + path);
    const auto status = file.status();
    if (status && status->id.inode == mapping.file.inode) return file;
  }
  return {};
}

const DebugInfo* Symbolizer::find_module(const audit::Subject& subject,
                                         const profile::Frame& frame) {
  const auto [entry, is_new] = by_name_.try_emplace({subject.pid, frame.file + frame.identity});
  if (!is_new) return entry->second;
  const bool is_own_record = subject.recorded_by == ::geteuid();
  if (subject.recorded_by && frame.identity.empty() && !is_own_record) return nullptr;
  const os::File file = subject.recorded_by ? os::File::open_untrusted(frame.file)
                                            : open_mapped(subject.pid, frame.file);
  const auto status = file.status();
  if (!status) return nullptr;
  const DebugInfo& module = by_file_.try_emplace(status->id, file).first->second;
  // A program that has been rebuilt since would give wrong lines.
  if (module.build_id() == frame.identity) entry->second = &module;
  return entry->second;
}

std::vector<SourceLine> Symbolizer::lines_of(const audit::Subject& subject,
                                             const profile::Stack& stack, std::size_t most) {
  std::vector<SourceLine> lines;
  const auto first_own = [&] { return std::find_if(lines.begin(), lines.end(), is_own_source); };
  for (const profile::Frame& frame : stack) {
    const auto users = std::ranges::find_if(lines, is_users_own);
    if (static_cast<std::size_t>(lines.end() - users) >= most) break;
    if (frame.interpreted) {
      lines.push_back({frame.identity, frame.file, frame.spot, "", 0, frame.is_producer});
      continue;
    }
    const DebugInfo* module = find_module(subject, frame);
    for (SourceLine& line :
         module != nullptr ? module->lines_at(frame.spot) : std::vector<SourceLine>(1)) {
      line.module = frame.file;
      line.offset = frame.spot;
      lines.push_back(std::move(line));
    }
    if (lines.back().function == "main") break;
  }
  // Stripped frames lie among the plumbing, so it ends at its last frame before any line of source.
  lines.erase(lines.begin(),
              std::find_if(std::reverse_iterator(first_own()), lines.rend(), is_plumbing).base());
  for (SourceLine& line : lines) {
    for (auto* text : {&line.function, &line.file, &line.module}) *text = printable(*text);
  }
  return lines;
}

std::string Symbolizer::line_of(const audit::Subject& subject, const profile::Stack& stack) {
  const std::vector<SourceLine> lines = lines_of(subject, stack, 1);
  return lines.empty() ? audit::name_without_debug_info(subject, stack)
                       : place_of(leading_line(lines));
}

std::string describe(const SourceLine& line) {
  if (line.is_producer)
    return concat("received from ", line.function, ", made at ", place_of(line));
  return line.function.empty() ? place_of(line) : concat(line.function, " at ", place_of(line));
}

}  // namespace pinledger::exporter
