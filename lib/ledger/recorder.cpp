#include "ledger/recorder.hpp"

#include "os/exit.hpp"
#include "os/kernel_file.hpp"
#include "os/workload.hpp"

namespace pinledger::ledger {
namespace {

ProcessRow describe_self(const os::Procfs& procfs) {
  const std::string name = procfs.process_name(os::kSelf).value_or("");
  const os::Workload workload =
      os::find_workload(procfs, os::kSelf, name, procfs.read(os::kSelf, "cgroup").value_or(""));
  return {.name = Name(name),
          .workload = Name(workload.name),
          .rank = Name(workload.rank),
          .limit_source = {}};
}

void note_largest_tags(const Books& books, Moment& moment) {
  std::vector<Moment::Tag> tags;
  tags.reserve(books.tags.size());
  for (const TagRow& tag : books.tags) tags.push_back({tags.size(), tag.live_bytes});
  std::partial_sort_copy(tags.begin(), tags.end(), moment.tags.begin(), moment.tags.end(),
                         [](auto a, auto b) { return a.live_bytes > b.live_bytes; });
}

}  // namespace

Recorder::Recorder(const std::string& folder, Books first, const os::System& system)
    : procfs_(system.procfs),
      limits_(system),
      process_(describe_self(procfs_)),
      file_(folder, with_history(std::move(first)), procfs_) {}

void Recorder::write(Books books) { file_.write(with_history(std::move(books))); }

Moment Recorder::look(const Books& books) {
  const auto known = [](std::optional<std::uint64_t> bytes) {
    return bytes.value_or(Moment::kUnknown);
  };
  const std::string status = procfs_.read(os::kSelf, "status").value_or("");
  os::MemoryLimit limit;
  try {
    limit =
        limits_.tightest(books.pool.reserved_by_backing.at(static_cast<std::size_t>(Backing::vmm)));
    process_.limit_source = Name(limit.source);
  } catch (const os::OutOfDescriptors&) {
    if (!history_.empty()) limit.bytes = history_.back().limit_bytes;
  }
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

Books Recorder::with_history(Books books) {
  const Moment now = look(books);
  if (history_.size() + 1 == kMostMoments) {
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

}  // namespace pinledger::ledger
