#include "pool/publisher.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "ledger/reader.hpp"
#include "pinledger/error.hpp"

namespace pinledger::detail {
namespace {

struct LedgerWarning {
  std::atomic<bool> given{false};
};

}  // namespace

Publisher::Publisher(const Options& options, const os::System& system, const ledger::Books& first)
    : options_(options), system_(system) {
  if (!options.record.empty()) {
    recorder_ = std::make_unique<ledger::Recorder>(options.record, first, system);
  }
  const std::string folder = ledger::directory();
  // Where no exporter runs, nothing else would clear up after killed processes.
  for (const auto& path : ledger::list_files(folder).value_or(std::vector<std::string>{})) {
    ledger::remove_if_dead(path);
  }
  try {
    writer_ = std::make_unique<ledger::Writer>(folder, first, os::Procfs(system.procfs));
  } catch (const Error& error) {
    if (process_local<LedgerWarning>().given.exchange(true)) return;
    warn(concat(error.what(), ". Allocation works, but has no metrics. Set PINLEDGER_DIR ",
                "to a folder with 2 MiB free for each pool"));
  }
}

void Publisher::note_growth(ledger::Books& books) {
  constexpr std::chrono::seconds kLiveStep{5};

  const auto aged_step =
      std::min<std::chrono::milliseconds>(options_.leak_age / 3, std::chrono::days(7));
  const os::Clock::time_point now = system_.now();
  trends_.resize(books.tags.size());
  for (std::size_t index = 0; index < books.tags.size(); ++index) {
    ledger::TagRow& tag = books.tags[index];
    tag.live_trend = trends_[index].live.observe(tag.live_bytes, now, kLiveStep);
    tag.aged_trend = trends_[index].aged.observe(tag.aged_bytes, now, aged_step);
  }
  for (profile::Site& site : books.sites) {
    High& high = site_highs_[{site.stack.get(), site.tag}];
    if (site.live_bytes > high.bytes) high = {site.live_bytes, books.pool.published_unix_ms};
    site.last_high_unix_ms = high.unix_ms;
  }
}

void Publisher::publish(ledger::Books books) {
  note_growth(books);
  if (writer_) writer_->write(books);
  try {
    if (recorder_) recorder_->write(std::move(books));
  } catch (const Error& error) {
    if (!std::exchange(warned_of_record_, true)) warn(error.what());
  }
}

}  // namespace pinledger::detail
