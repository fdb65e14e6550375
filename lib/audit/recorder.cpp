#include "audit/recorder.hpp"

#include "audit/workload.hpp"
#include "os/exit.hpp"

namespace pinledger::audit {
namespace {

using ledger::Moment;

ledger::ProcessRecord describe_self(const os::Procfs& procfs) {
  const std::string name = procfs.process_name(os::kSelf).value_or("");
  const Workload workload =
      find_workload(procfs, os::kSelf, name, procfs.read(os::kSelf, "cgroup").value_or(""));
  return {.name = ledger::Name(name),
          .workload = ledger::Name(workload.name),
          .rank = ledger::Name(workload.rank),
          .limit_source = {}};
}

void note_largest_tags(const ledger::Books& books, Moment& moment) {
  std::vector<Moment::Tag> tags;
  for (const ledger::TagRecord& tag : books.tags) tags.push_back({tags.size(), tag.live_bytes});
  std::partial_sort_copy(tags.begin(), tags.end(), moment.tags.begin(), moment.tags.end(),
                         [](auto a, auto b) { return a.live_bytes > b.live_bytes; });
}

}  // namespace

Recorder::Recorder(const std::string& folder, ledger::Books first, const os::System& system)
    : procfs_(system.procfs),
      limits_(system),
      process_(describe_self(procfs_)),
      file_(folder, with_history(std::move(first)), procfs_) {}

void Recorder::write(ledger::Books books) { file_.write(with_history(std::move(books))); }

Moment Recorder::look(const ledger::Books& books) {
  const auto known = [](std::optional<std::uint64_t> bytes) {
    return bytes.value_or(Moment::kUnknown);
  };
  const std::string status = procfs_.read(os::kSelf, "status").value_or("");
  const os::MemoryLimit limit = limits_.tightest();
  process_.limit_source = ledger::Name(limit.source);
  Moment moment{.unix_ms = books.pool.published_unix_ms,
                .reserved_bytes = books.stats.reserved_bytes,
                .live_bytes = books.stats.live_bytes,
                .pending_bytes = books.stats.pending_bytes,
                .unreleased_bytes = books.stats.unreleased_bytes,
                .process_anonymous_bytes = known(os::find_figure(status, "RssAnon")),
                .process_shared_bytes = known(os::find_figure(status, "RssShmem")),
                .limit_bytes = limit.bytes,
                .room_bytes = known(limit.room),
                .anonymous_bytes = known(limit.anonymous),
                .shared_bytes = known(limit.shared)};
  note_largest_tags(books, moment);
  return moment;
}

ledger::Books Recorder::with_history(ledger::Books books) {
  const Moment now = look(books);
  if (history_.size() + 1 == ledger::kMostMoments) {
    for (std::size_t i = 0; 2 * i < history_.size(); ++i) history_[i] = history_[2 * i];
    history_.resize((history_.size() + 1) / 2);
    interval_ms_ *= 2;
  }
  books.history = history_;
  books.history.push_back(now);
  if (history_.empty() || now.unix_ms - history_.back().unix_ms >= interval_ms_) {
    history_.push_back(now);
  }
  process_.exited = os::exiting() ? 1 : 0;
  books.process = process_;
  return books;
}

}  // namespace pinledger::audit
