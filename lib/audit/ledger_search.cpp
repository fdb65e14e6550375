// Finds the living ledgers, and the process that the kernel says has each.
#include "audit/survey_steps.hpp"
#include "base/text.hpp"
#include "ledger/reader.hpp"

namespace pinledger::audit {
namespace {

struct Candidate {
  std::string path;
  std::vector<os::Pid> mapped_by;
};

std::optional<Skip> reason_to_skip(ledger::Refusal refusal) {
  switch (refusal) {
    case ledger::Refusal::unreadable:
      return Skip::unreadable;
    case ledger::Refusal::not_a_file:
      return Skip::not_a_file;
    case ledger::Refusal::malformed:
      return Skip::malformed;
    case ledger::Refusal::newer_version:
      return Skip::newer_version;
    default:
      return std::nullopt;
  }
}

class Search {
 public:
  Search(const os::Procfs& procfs, const ProcessSamples& samples, ledger::Detail detail,
         Survey& survey)
      : procfs_(procfs), samples_(samples), detail_(detail), survey_(survey) {}

  ProcessesByPid run(const std::vector<std::string>& in_folder) && {
    for (const std::string& path : in_folder) {
      if (const auto status = os::status_of(path)) candidates_[status->id].path = path;
    }
    for (const auto& [pid, mappings] : samples_.mappings) list_mapped(pid, mappings);
    for (const auto& [id, candidate] : candidates_) examine(id, candidate);
    return std::move(processes_);
  }

 private:
  void note_unread(os::Pid pid) {
    const ProcessSample* seen = samples_.find(pid);
    if (seen != nullptr && seen->has_context) processes_[pid].has_unread_ledger = true;
  }

  void list_mapped(os::Pid pid, const os::Mappings& mappings) {
    for (const os::Mapping& mapping : mappings) {
      if (!file_name_of(mapping).starts_with(ledger::prefix_of(ledger::FileKind::ledger))) continue;
      const std::string path = procfs_.root_of(pid) + mapping.path;
      // On overlayfs and btrfs, maps and stat name different devices for one file.
      const auto status = os::status_of(path);
      const bool reachable = status && status->id.inode == mapping.file.inode;
      if (!reachable && !candidates_.contains(mapping.file)) {
        ++survey_.skipped[Skip::unreadable];
        note_unread(pid);
        continue;
      }
      Candidate& candidate = candidates_[reachable ? status->id : mapping.file];
      if (candidate.path.empty()) candidate.path = path;
      candidate.mapped_by.push_back(pid);
    }
  }

  /// The process that maps the ledger. Its own word counts only where the kernel's can't be had.
  [[nodiscard]] std::optional<os::Pid> find_writer(const ledger::Reader& reader,
                                                   const Candidate& candidate) const {
    const os::Pid claimed = reader.header().pid;
    const auto& mapped_by = candidate.mapped_by;
    if (std::find(mapped_by.begin(), mapped_by.end(), claimed) != mapped_by.end()) return claimed;
    if (!mapped_by.empty()) return mapped_by.front();
    const ProcessSample* seen = samples_.find(claimed);
    if (claimed <= 0 || (seen != nullptr && seen->maps_readable)) return std::nullopt;
    const auto own_namespace = procfs_.pid_namespace(os::kSelf);
    if (own_namespace && *own_namespace != reader.header().pid_namespace) return std::nullopt;
    const auto user = os::find_figure(procfs_.read(claimed, "status").value_or(""), "Uid");
    if (user && *user != reader.status().user) return std::nullopt;
    return claimed;
  }

  void examine(os::FileId id, const Candidate& candidate) {
    const auto opened = ledger::Reader::open(candidate.path);
    if (const auto* refusal = std::get_if<ledger::Refusal>(&opened)) {
      if (const auto reason = reason_to_skip(*refusal)) {
        ++survey_.skipped[*reason];
        for (const os::Pid pid : candidate.mapped_by) note_unread(pid);
      }
      return;
    }
    const auto& reader = std::get<ledger::Reader>(opened);
    const auto pid = reader.status().id == id ? find_writer(reader, candidate) : std::nullopt;
    if (!pid) {
      ++survey_.skipped[Skip::wrong_process];
      return;
    }
    auto books = reader.read(detail_);
    if (!books) {
      ++survey_.skipped[Skip::malformed];
      note_unread(*pid);
      return;
    }
    Process& process = processes_[*pid];
    FoundLedger found{candidate.path, id, std::move(*books)};
    if (found.books.pool.watched != 0) {
      process.watch = std::move(found);
    } else if (process.ledgers.size() == kMostLedgersPerProcess) {
      ++survey_.skipped[Skip::over_limit];
      survey_.reserved_over_limit += found.books.stats.reserved_bytes;
      process.over_limit.add_all(found.books);
    } else {
      process.ledgers.push_back(std::move(found));
    }
  }

  const os::Procfs& procfs_;
  const ProcessSamples& samples_;
  ledger::Detail detail_;
  Survey& survey_;
  std::map<os::FileId, Candidate> candidates_;
  ProcessesByPid processes_;
};

}  // namespace

std::vector<std::string> sweep_folder(const std::string& folder, Survey& survey) {
  auto paths = ledger::list_files(folder);
  survey.folder_readable = paths.has_value();
  if (!paths) return {};
  survey.removed = std::erase_if(*paths, ledger::remove_if_dead);
  return std::move(*paths);
}

ProcessesByPid search_ledgers(const os::Procfs& procfs, const std::vector<std::string>& in_folder,
                              const ProcessSamples& samples, ledger::Detail detail,
                              Survey& survey) {
  return Search(procfs, samples, detail, survey).run(in_folder);
}

std::optional<ledger::Books> read_again(const FoundLedger& found) {
  const auto opened = ledger::Reader::open(found.path);
  const auto* reader = std::get_if<ledger::Reader>(&opened);
  if (reader == nullptr || reader->status().id != found.id) return std::nullopt;
  return reader->read(ledger::Detail::without_sites);
}

}  // namespace pinledger::audit
