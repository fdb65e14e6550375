#include "ledger/publisher.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "pinledger/error.hpp"

namespace pinledger::ledger {
namespace {

struct LedgerWarning {
  std::atomic<bool> given{false};
};

}  // namespace

Publisher::Publisher(const Options& options, const os::System& system, const Books& first)
    : system_(system) {
  if (!options.record.empty()) {
    recorder_ = std::make_unique<Recorder>(options.record, first, system);
  }
  make_ledger(first);
}

void Publisher::make_ledger(const Books& books) {
  const os::Clock::time_point now = system_.now();
  if (now < next_try_) return;
  next_try_ = now + std::chrono::milliseconds(900);  // just under the time between two publications
  try {
    writer_ = std::make_unique<Writer>(folder_, books, os::Procfs(system_.procfs));
  } catch (const Error& error) {
    if (process_local<LedgerWarning>().given.exchange(true)) return;
    warn(concat(
        error.what(), ". Allocation works, but has no metrics until one can be made. ",
        "Each pool needs a file of 2 MiB in PINLEDGER_DIR, and `ulimit -f` must allow that"));
  }
}

void Publisher::note_highs(Books& books) {
  constexpr std::size_t kMostForgotten = 4096;
  if (site_highs_.size() > books.sites.size() + kMostForgotten) {
    decltype(site_highs_) live;
    for (const profile::Site& site : books.sites)
      live.insert(site_highs_.extract({site.stack, site.tag}));
    site_highs_ = std::move(live);
  }
  for (profile::Site& site : books.sites) {
    High& high = site_highs_[{site.stack, site.tag}];
    if (site.live_bytes > high.bytes) high = {site.live_bytes, books.pool.published_unix_ms};
    site.last_high_unix_ms = high.unix_ms;
  }
}

void Publisher::publish(Books books) {
  note_highs(books);
  if (writer_) {
    writer_->write(books);
  } else {
    make_ledger(books);
  }
  try {
    if (recorder_) recorder_->write(std::move(books));
  } catch (const Error& error) {
    if (!std::exchange(warned_of_record_, true)) warn(error.what());
  }
}

}  // namespace pinledger::ledger
