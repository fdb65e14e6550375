#include "exporter/command/table.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace pinledger::exporter {
namespace {

/// In columns of a terminal, as fmt counts them when it pads.
std::size_t width_of(const std::string& text) {
  const std::size_t ample = 2 * text.size();
  return ample - (fmt::formatted_size("{:<{}}", text, ample) - text.size());
}

}  // namespace

std::vector<std::string> lay_out(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::vector<std::string> lines;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += concat(alignment[i] == '<' ? row[i] + padding : padding + row[i], "  ");
    }
    lines.push_back(line.substr(0, line.find_last_not_of(' ') + 1));
  }
  return lines;
}

std::string size_cell(std::optional<std::uint64_t> bytes) {
  if (!bytes) return "-";
  if (*bytes < 1024) return std::to_string(*bytes);
  auto value = static_cast<double>(*bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1000; ++unit) value /= 1024;
  return fmt::format("{:.1f}{}", value, std::string_view("KMGTPE").at(unit));
}

std::string name_cell(std::string_view name, std::size_t width) {
  std::string text = printable(name);
  if (width_of(text) <= width) return text;
  // Some characters take two columns.
  for (std::size_t characters = width - 1; width_of(text) >= width; --characters) {
    text = cut_to(text, characters);
  }
  return text + "~";
}

std::string untracked_cell(const audit::Process& process) {
  const auto bytes = process.untracked_bytes();
  return concat(bytes > 0U && !process.watch ? "~" : "", size_cell(bytes));
}

std::uint64_t aged_bytes(const audit::Process& process) {
  std::uint64_t bytes = 0;
  for (const audit::FoundLedger& found : process.ledgers) {
    for (const ledger::TagRow& tag : found.books.tags) bytes += tag.aged_bytes;
  }
  return bytes;
}

std::uint64_t total_bytes(const audit::Process& process) {
  return process.sum_of(&Stats::reserved_bytes) + process.untracked_bytes().value_or(0) +
         process.unreleased_bytes().value_or(0);
}

std::vector<const audit::Process*> largest_first(const audit::Survey& survey) {
  std::vector<const audit::Process*> processes;
  processes.reserve(survey.processes.size());
  for (const audit::Process& process : survey.processes) processes.push_back(&process);
  std::stable_sort(processes.begin(), processes.end(),
                   [](const auto* a, const auto* b) { return total_bytes(*a) > total_bytes(*b); });
  return processes;
}

std::vector<std::string> describe_node(const audit::Survey& survey) {
  const std::size_t cuda_processes = survey.count_of(&audit::ProcessSample::has_context);
  std::vector<std::string> lines{
      fmt::format("Memory: {} available of {}. CUDA processes: {}.", size_cell(survey.node.room),
                  size_cell(survey.node.limit),
                  survey.procfs_readable() ? std::to_string(cuda_processes) : "-")};
  if (!survey.pins) {
    lines.emplace_back("Pins: the kernel's counters can't be read.");
    return lines;
  }
  const audit::NodePins& pins = *survey.pins;
  lines.push_back(
      fmt::format("Pins: {}, of which {} unattributed{}.", size_cell(pins.total),
                  pins.unattributed ? size_cell(pins.unattributed) : "an unknown part is",
                  survey.sees_only_some ? " or of processes out of sight" : ""));
  lines.push_back(fmt::format("      Pools {}, untracked {}, driver {}, shared files {}, RDMA {}.",
                              size_cell(pins.pools), size_cell(pins.untracked),
                              size_cell(pins.driver), size_cell(pins.shared_files),
                              size_cell(pins.rdma)));
  return lines;
}

}  // namespace pinledger::exporter
