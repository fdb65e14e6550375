#include "watch/watcher.hpp"

#include "os/stack.hpp"
#include "pinledger/error.hpp"

namespace pinledger::watch {
namespace {

Stack describe(std::span<const Address> addresses) {
  for (; !addresses.empty(); addresses = addresses.subspan(1)) {
    const auto place = os::CodeFinder().find(addresses.front());
    const std::string_view module = place ? os::base_name(place->module) : std::string_view();
    if (module.starts_with("libpinledger.so")) return nullptr;
    if (place && !module.starts_with("libpinledger_watch") && !module.starts_with("libcupti") &&
        !module.starts_with("libcuda.so")) {
      break;
    }
  }
  auto stack = std::make_shared<profile::Stack>();
  profile::append_frames(*stack, addresses);
  return stack;
}

}  // namespace

Watcher::Watcher(const std::string& record_folder, std::string obstacle)
    : obstacle_(std::move(obstacle)),
      recorder_(record_folder, books(), {}),
      worker_("pinledger-watch", [this] {
        refresh();
        return std::chrono::seconds(1);
      }) {
  try {
    const std::lock_guard lock(mutex_);
    if (obstacle_.empty()) {
      ledger_ = std::make_unique<ledger::Writer>(ledger::directory(), books(), os::Procfs("/proc"));
    }
  } catch (const Error&) {
    // The exporter then falls back on its estimate.
  }
}

ledger::Books Watcher::books() const {
  ledger::Books books = book_.books();
  books.pool.name = ledger::Name(obstacle_);
  books.pool.published_unix_ms = os::unix_milliseconds();
  return books;
}

void Watcher::change(const std::function<void(PinBook&)>& work) {
  if (mark_.inherited()) return;
  const std::lock_guard lock(mutex_);
  const std::uint64_t before = book_.revision();
  work(book_);
  if (book_.revision() != before) recorder_.write(books());
}

void Watcher::refresh() {
  const std::lock_guard lock(mutex_);
  book_.check_registrations();
  ledger::Books now = books();
  if (ledger_) ledger_->write(now);
  recorder_.write(std::move(now));
}

void Watcher::end() {
  if (mark_.inherited()) return;
  worker_.stop(std::chrono::milliseconds(500));
  const std::lock_guard lock(mutex_);
  book_.check_registrations();
  ledger_.reset();
  recorder_.write(books());
}

Stack Watcher::caller() {
  if (mark_.inherited()) return nullptr;
  std::vector<Address> addresses(2 * profile::kMostFrames);
  addresses.resize(os::capture_stack(addresses).size());
  std::unique_lock lock(mutex_);
  if (const auto known = stacks_.find(addresses); known != stacks_.end()) return known->second;
  lock.unlock();  // the loader's lock comes next, and a constructor may pin under that
  const Stack described = describe(addresses);
  lock.lock();
  return stacks_.try_emplace(std::move(addresses), described).first->second;
}

}  // namespace pinledger::watch
