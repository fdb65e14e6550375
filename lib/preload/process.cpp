#include "preload/process.hpp"

#include "base/text.hpp"
#include "os/exit.hpp"
#include "watch/python.hpp"

namespace pinledger::preload {
namespace {

constinit std::atomic<bool> hooks_watch{true};

bool is_told_to_serve() {
  const char* given = ::secure_getenv(ledger::kModeVariable);
  const std::string_view mode = given != nullptr ? trimmed(given) : "";
  if (mode.empty() || mode == "serve") return true;
  if (mode != "watch") {
    warn(concat("bad value ", in_quotes(mode), " for ", ledger::kModeVariable,
                ": it takes serve or watch. This process is only watched"));
  }
  return false;
}

const void* key_of(const KnownContext& context) { return pointer_to(context.life.id); }

}  // namespace

Process::Process() : serves(is_told_to_serve()) {}

void Process::set_watching(bool watches) { hooks_watch = watches; }

watch::Watcher* Process::watcher() {
  if (watcher_ != nullptr || !hooks_watch) return watcher_;
  std::unique_lock lock(mutex_);
  if (std::exchange(has_tried_watcher_, true)) return watcher_;
  const char* folder = ::secure_getenv(ledger::kWatchFolderVariable);
  watcher_ = new watch::Watcher(folder != nullptr ? folder : "", "");
  lock.unlock();  // the loader's lock comes next
  os::set_exit_task([] { process().note_if_open([](watch::Watcher& books) { books.end(); }); });
  if (folder != nullptr) {
    watch::call_at_end_of_python(
        [] { process().note_if_open([](watch::Watcher& books) { books.end_work(); }); });
  }
  return watcher_;
}

const void* Process::context_key() {
  const auto context = contexts.current();
  return context ? key_of(*context) : nullptr;
}

void Process::end_served_blocks(const KnownContext& context) {
  // What is left at exit is reported as that.
  if (!serves || os::exiting()) return;
  for (const Server::Block& block : server.end_context(context)) {
    if (!block.stack) continue;
    note_if_open([&](watch::Watcher& books) {
      books.forget_block(block.range.begin);
      books.note_event(ledger::WatchTag::lost_with_context, block.range.bytes, block.stack);
    });
  }
}

void Process::end_contexts(const std::vector<KnownContext>& ended) {
  if (os::exiting()) return;
  for (const KnownContext& context : ended) {
    end_served_blocks(context);
    note_if_open([&](watch::Watcher& books) {
      books.change([&](watch::PinBook& book) { book.end_context(key_of(context)); });
    });
  }
}

void Process::add_host_pool(driver::MemoryPool pool) {
  const std::lock_guard lock(mutex_);
  host_pools_.insert(pool);
  has_had_host_pool_ = true;
}

void Process::remove_host_pool(driver::MemoryPool pool) {
  const std::lock_guard lock(mutex_);
  host_pools_.erase(pool);
}

bool Process::is_host_pool(driver::MemoryPool pool) {
  if (!has_had_host_pool_) return false;
  const std::lock_guard lock(mutex_);
  return host_pools_.contains(pool);
}

}  // namespace pinledger::preload
