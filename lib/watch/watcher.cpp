#include "watch/watcher.hpp"

#include "api/options.hpp"
#include "audit/run_verdict.hpp"
#include "os/exit.hpp"
#include "os/stack.hpp"
#include "pinledger/error.hpp"
#include "watch/python.hpp"

namespace pinledger::watch {
namespace {

using ledger::WatchTag;

Stack describe(profile::Stack lines, std::span<const Address> addresses) {
  for (; !addresses.empty(); addresses = addresses.subspan(1)) {
    const auto place = os::CodeFinder().find(addresses.front());
    const std::string_view module = place ? os::base_name(place->module) : std::string_view();
    if (module.starts_with("libpinledger.so")) return nullptr;
    if (place && !module.starts_with("libpinledger_") && !module.starts_with("libcupti") &&
        !module.starts_with("libcuda.so")) {
      break;
    }
  }
  auto stack = std::make_shared<profile::Stack>(std::move(lines));
  profile::append_frames(*stack, addresses);
  return stack;
}

profile::Millis read_leak_age() try {
  return detail::resolve_settings({}, {}).leak_age;
} catch (const Error&) {
  return Options().leak_age;  // a pool names the bad option, and refuses it
}

}  // namespace

Watcher::Watcher(const std::string& record_folder, std::string obstacle)
    : obstacle_(std::move(obstacle)), judge_(read_leak_age(), {}) {
  if (!record_folder.empty()) recorder_.emplace(record_folder, books(), os::System{});
  try {
    if (obstacle_.empty()) {
      ledger_ = std::make_unique<ledger::Writer>(ledger::directory(), books(), os::Procfs("/proc"));
    }
  } catch (const Error&) {
    // The exporter then falls back on its estimate.
  }
  worker_.emplace("pinledger-watch", [this] {
    refresh();
    return std::chrono::seconds(1);
  });
}

ledger::Books Watcher::books() const {
  ledger::Books books = book_.books(piles_.find(end_of_work_ ? *end_of_work_ : work_time()));
  books.pool.judges_sites = 1;
  books.leaks = leaks_;
  books.pool.name = ledger::Name(obstacle_);
  books.pool.published_unix_ms = os::unix_milliseconds();
  return books;
}

void Watcher::change(const std::function<void(PinBook&)>& work) {
  change_for(WatchTag::allocated, work);
}

void Watcher::change_for(WatchTag tag, const std::function<void(PinBook&)>& work) {
  if (mark_.inherited()) return;
  const std::lock_guard lock(mutex_);
  const std::uint64_t before = book_.revision();
  work(book_);
  const bool can_wait = tag == WatchTag::stream_ordered && !os::exiting();
  if (recorder_ && book_.revision() != before && !can_wait) recorder_->write(books());
}

Stack Watcher::note_pin(WatchTag tag, Range range, const void* context) {
  Stack stack = range.bytes > 0 ? caller() : nullptr;
  if (!stack) return nullptr;
  note_block(range, stack);
  change_for(tag, [&](PinBook& book) { book.add({tag, range, context, stack, judge_.epoch()}); });
  return stack;
}

void Watcher::note_handle(std::uint64_t handle, std::size_t bytes) {
  if (const Stack stack = caller()) {
    const PinBook::Pin pin{WatchTag::virtual_memory, {0, bytes}, nullptr, stack, judge_.epoch()};
    change([&](PinBook& book) { book.create(handle, pin); });
  }
}

void Watcher::note_event(WatchTag tag, std::size_t bytes, const Stack& stack) {
  change([&](PinBook& book) { book.count({tag, {0, bytes}, nullptr, stack}); });
}

std::optional<PinBook::Pin> Watcher::begin_free(Address begin) {
  if (mark_.inherited()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  auto pin = book_.take(begin);
  if (pin) piles_.remove(begin);
  return pin;
}

void Watcher::end_free(const PinBook::Pin& pin, bool succeeded, const void* context) {
  const bool is_foreign = context != nullptr && pin.context != nullptr && context != pin.context;
  const Stack stack = succeeded && is_foreign ? caller() : nullptr;
  change_for(pin.tag, [&](PinBook& book) {
    succeeded ? book.note_free(pin, context, stack ? stack : pin.stack) : book.add(pin);
  });
}

void Watcher::add_to_pile(Range block, const Stack& stack) {
  if (mark_.inherited()) return;
  const std::lock_guard lock(mutex_);
  if (!end_of_work_) piles_.add(block, stack, work_time);
}

void Watcher::note_block(Range block, const Stack& stack) {
  // Whatever else the program leaves is reported anyway.
  if (recorder_ && audit::keeper_of(*stack) == audit::Keeper::framework) add_to_pile(block, stack);
}

void Watcher::note_adapters_block(Range block) {
  if (const Stack stack = caller()) add_to_pile(block, stack);
}

void Watcher::forget_block(Address begin) {
  if (mark_.inherited() || !recorder_) return;
  const std::lock_guard lock(mutex_);
  piles_.remove(begin);
}

void Watcher::refresh() {
  std::unique_lock lock(mutex_);
  const std::vector<PinBook::Pin> pins = book_.live_pins();
  lock.unlock();  // the judge may read the kernel's files
  const std::vector<profile::Leak>& leaks = judge_.look_at(pins);
  lock.lock();
  leaks_ = leaks;
  book_.check_registrations();
  ledger::Books now = books();
  if (ledger_) ledger_->write(now);
  if (recorder_) recorder_->write(std::move(now));
}

void Watcher::end_work() {
  if (mark_.inherited()) return;
  const WorkTime now = work_time();
  const std::lock_guard lock(mutex_);
  if (!end_of_work_) end_of_work_ = now;
}

void Watcher::end() {
  if (mark_.inherited()) return;
  end_work();
  worker_->stop(std::chrono::milliseconds(500));
  const std::lock_guard lock(mutex_);
  book_.check_registrations();
  ledger_.reset();
  if (recorder_) recorder_->write(books());
}

Stack Watcher::caller() {
  if (mark_.inherited()) return nullptr;
  profile::Stack lines = python_lines();
  decltype(stacks_)::key_type key;
  auto& [addresses, text] = key;
  // Under Python, only the first few say more than that an interpreter runs.
  addresses.resize((lines.empty() ? 2 : 1) * profile::kMostFrames);
  addresses.resize(os::capture_stack(addresses).size());
  text = text_of_lines(lines);
  std::unique_lock lock(mutex_);
  if (const auto known = stacks_.find(key); known != stacks_.end()) return known->second;
  lock.unlock();  // the loader's lock comes next, and a constructor may pin under that
  const Stack described = describe(std::move(lines), addresses);
  lock.lock();
  return stacks_.try_emplace(std::move(key), described).first->second;
}

}  // namespace pinledger::watch
