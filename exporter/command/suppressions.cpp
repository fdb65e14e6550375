#include "exporter/command/suppressions.hpp"

#include <fstream>

#include "base/text.hpp"

namespace pinledger::exporter {
namespace {

/// `pattern` may match anywhere. In it, * stands for any text, ^ for the start and $ for the end.
bool matches_frame(std::string_view pattern, std::string_view frame) {
  // Frames are printable, so they have no line break of their own.
  const std::string text = concat("\n", frame, "\n");
  std::string anchored(pattern);
  if (anchored.starts_with('^')) anchored.front() = '\n';
  if (anchored.ends_with('$')) anchored.back() = '\n';
  std::size_t at = 0;
  for (std::string_view rest = anchored; !rest.empty();) {
    const std::string_view piece = take_until(rest, '*');
    at = text.find(piece, at);
    if (at == std::string::npos) return false;
    at += piece.size();
  }
  return true;
}

}  // namespace

Suppressions::Suppressions(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) read(path);
}

void Suppressions::read(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::ifstream file(path);
  std::size_t number = 0;
  for (std::string line; std::getline(file, line);) {
    if (++number == 1 && line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    const auto refuse = [&](std::string_view reason) {
      throw std::runtime_error(concat("line ", number, " of ", in_quotes(path), " ", reason));
    };
    if (line.find('\0') != std::string::npos) refuse("is not text. Save the file as UTF-8");
    const std::string_view pattern = trimmed(line);
    if (pattern.empty() || pattern.starts_with('#')) continue;
    if (pattern.find_first_not_of("*^$") == std::string_view::npos) {
      refuse("names no function, file or library");
    }
    rules_.push_back({printable(pattern)});
  }
  if (!file.eof()) {
    const std::string reason = describe_errno(errno);
    throw std::runtime_error(concat("can't read the suppressions ", in_quotes(path), ": ", reason));
  }
}

bool Suppressions::covers(const audit::Subject& subject, const profile::Site& site,
                          Symbolizer& symbolizer) {
  if (rules_.empty()) return false;
  std::vector<std::string> frames;
  for (const SourceLine& line : symbolizer.lines_of(subject, *site.stack)) {
    frames.push_back(describe(line));
  }
  for (const profile::Frame& frame : *site.stack) frames.push_back(printable(frame.file));
  const auto rule = std::ranges::find_if(rules_, [&](const Rule& one) {
    return std::ranges::any_of(
        frames, [&](const auto& frame) { return matches_frame(one.pattern, frame); });
  });
  if (rule == rules_.end()) return false;
  rule->has_matched = true;
  rule->bytes += site.live_bytes;
  rule->blocks += site.live_blocks;
  return true;
}

std::string Suppressions::summary() const {
  std::string text;
  for (const Rule& rule : rules_) {
    std::string covered = rule.has_matched ? "a line that kept growing" : "nothing";
    if (rule.blocks > 0) {
      covered = concat(format_bytes(rule.bytes), " in ", counted(rule.blocks, "block"));
    }
    text += concat("pinledger: the suppression '", rule.pattern, "' covered ", covered, ".\n");
  }
  return text;
}

}  // namespace pinledger::exporter
