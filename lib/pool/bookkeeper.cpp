#include "pool/bookkeeper.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "ledger/residency.hpp"
#include "os/exit.hpp"

namespace pinledger::detail {
namespace {

// To count this many blocks, or to list this many slabs, takes a small part of a pin's time.
constexpr std::size_t kFewSlots = 100'000;
constexpr std::size_t kFewSlabs = 256;

/// How many changes in a row list every slab, however many there are.
constexpr std::size_t kListsInABurst = 8;

}  // namespace

void Bookkeeper::open_ledger() {
  const std::lock_guard lock(ledger_mutex_);
  ledger::Books first = books();
  leaks_.enter_verdicts(first);
  publisher_ = std::make_unique<ledger::Publisher>(options_, system_, first);
}

void Bookkeeper::close_ledger() noexcept {
  if (!options_.record.empty()) publish();
  const std::lock_guard lock(ledger_mutex_);
  // At exit the record stays open, since static destructors may still free.
  if (publisher_ && os::exiting()) return publisher_->remove_ledger();
  publisher_.reset();
}

void Bookkeeper::publish(Occasion occasion) noexcept try {
  std::unique_lock lock(ledger_mutex_);
  if (!publisher_) return;
  ledger::Books books = books_for(occasion);
  leaks_.enter_verdicts(books);
  std::unique_lock balancing(balance_mutex_);
  const bool drifted = occasion == Occasion::schedule && balance_.observe(books.stats);
  balance_.square_up(books);
  balancing.unlock();
  const std::int64_t drift = books.pool.drift_bytes;
  publisher_->publish(std::move(books));
  lock.unlock();
  if (drifted && drift != 0) warn_of_drift(drift);
} catch (const std::bad_alloc&) {
  // The ledger keeps its last books, and the next second brings another try.
}

ledger::Books Bookkeeper::books_for(Occasion occasion) {
  const std::size_t slabs = census_.listed_slabs();
  const std::size_t most_credit = kListsInABurst * std::max(slabs, kFewSlabs);
  const bool is_change = occasion == Occasion::slab_change;
  row_credit_ = is_change ? std::min(row_credit_ + kFewSlabs, most_credit) : most_credit;
  const bool may_list = slabs <= row_credit_;
  if (is_change && may_list) row_credit_ -= slabs;
  if (is_change && last_count_ && (last_count_was_long_ || !may_list)) {
    ledger::Books books = *last_count_;
    census_.refresh_slabs(books, may_list ? Census::SlabList::whole : Census::SlabList::omitted);
    return books;
  }
  last_count_.reset();
  // A change of slabs comes on an allocating thread, which must not pay for the verdict.
  const bool looks = !is_change && leaks_.wants_a_look();
  Census::Count count =
      census_.count(looks ? Census::Purpose::leak_verdict : Census::Purpose::books);
  if (looks) leaks_.look_at(count);
  ledger::Books& books = count.books;
  last_count_was_long_ = count.slots > kFewSlots;
  if (last_count_was_long_ || slabs >= kFewSlabs) {
    auto rows = std::exchange(books.slabs, {});
    last_count_ = books;
    books.slabs = std::move(rows);
  }
  return std::move(books);
}

void Bookkeeper::warn_of_drift(std::int64_t drift) const {
  warn(concat(
      "pool ", in_quotes(options_.name), ": its live, padding, pending and free bytes add up to ",
      format_bytes(static_cast<std::uint64_t>(std::abs(drift))), drift > 0 ? " less" : " more",
      " than it has reserved. This is a fault in pinledger, or the program has written "
      "over pinledger's own memory"));
}

ledger::Books Bookkeeper::books() {
  ledger::Books books = census_.count().books;
  const std::lock_guard lock(balance_mutex_);
  balance_.square_up(books);
  return books;
}

Audit Bookkeeper::audit() {
  constexpr int kMostTries = 4;  // another thread may add a slab during the reading
  const os::Procfs procfs(system_.procfs);
  Audit result;
  for (int tries = 0; tries < kMostTries && !result.resident_bytes; ++tries) {
    const ledger::Books before = books();
    const auto smaps = procfs.resident_mappings(os::kSelf);
    const ledger::Books after = books();
    result = {after.stats.reserved_bytes, std::nullopt, after.stats.unreleased_bytes};
    if (!smaps) break;
    result.resident_bytes = ledger::resident_bytes(after, ledger::measure(before, *smaps, after));
  }
  return result;
}

}  // namespace pinledger::detail
