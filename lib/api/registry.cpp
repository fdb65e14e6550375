#include "api/registry.hpp"

#include <system_error>

#include "api/options.hpp"
#include "api/pool_names.hpp"
#include "api/upkeep_thread.hpp"
#include "base/cleanup.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "ledger/reader.hpp"

namespace pinledger::detail {
namespace {

using Pools = std::map<const Core*, std::shared_ptr<Core>>;

class Registry {
 public:
  std::shared_ptr<Core> open(Settings settings, os::System system) {
    std::unique_lock lock(mutex_);
    std::string name = names_.take(settings.name);
    const bool is_only_pool = open_.empty();
    lock.unlock();
    Cleanup free_name([&] {
      const std::lock_guard again(mutex_);
      names_.give_back(name);
    });
    settings.name = name;
    auto core = std::make_shared<Core>(std::move(settings), std::move(system));
    if (!os::exiting()) {
      // Where no exporter runs, nothing else would clear up after killed processes.
      if (is_only_pool) ledger::remove_dead_ledgers(ledger::directory());
      core->open_ledger();
      start_threads();
    }
    const std::lock_guard again(mutex_);
    for (UpkeepThread* thread : {publisher_.get(), chores_.get()}) {
      if (thread != nullptr) thread->add(core);
    }
    open_.emplace(core.get(), core);
    free_name.cancel();
    return core;
  }

  void note_end(const Core& core) noexcept {
    const std::lock_guard lock(mutex_);
    ended_.insert(open_.extract(&core));
  }

  /// True if the pool needs no more upkeep.
  bool drop_if_finished(Core& core) noexcept {
    if (!core.is_finished()) return false;
    core.close();
    Pools::node_type entry;  // may hold the last reference, so it ends after the lock does
    const std::lock_guard lock(mutex_);
    entry = open_.contains(&core) ? open_.extract(&core) : ended_.extract(&core);
    if (!entry) return true;
    names_.give_back(core.settings().name);
    // The thread that gave back the last of its memory may not have left that call yet.
    if (core.left_memory_in_use()) never_destroyed_.insert(std::move(entry));
    return true;
  }

  bool contains(const Core* core) noexcept {
    const std::lock_guard lock(mutex_);
    return open_.contains(core) || ended_.contains(core);
  }

  Pools ended_pools() {
    const std::lock_guard lock(mutex_);
    return ended_;
  }

  template <class Visit>
  void for_each(Visit visit) {
    const std::lock_guard lock(mutex_);
    for (const Pools* pools : {&open_, &ended_}) {
      for (const auto& [address, core] : *pools) visit(*core);
    }
  }

  void shut_down() {
    std::unique_lock lock(mutex_);
    const auto threads = {publisher_.get(), chores_.get()};
    lock.unlock();
    for (UpkeepThread* thread : threads) {
      if (thread != nullptr) thread->stop(std::chrono::milliseconds(500));
    }
    for_each([](Core& core) { core.close(); });
  }

 private:
  void start_threads() try {
    const std::lock_guard lock(mutex_);
    if (!publisher_) {
      publisher_ = std::make_unique<UpkeepThread>(ledger::kPublisherThread, [this](Core& core) {
        return drop_if_finished(core) ? std::nullopt : std::optional(core.keep_books());
      });
    }
    if (!chores_) {
      chores_ = std::make_unique<UpkeepThread>("pinledger-chore", [](Core& core) {
        return core.is_finished() ? std::nullopt : std::optional(core.do_chores());
      });
    }
  } catch (const std::system_error& error) {
    warn(concat("can't start a background thread (", error.what(),
                "), so the ledger is updated only when slabs change"));
  }

  std::mutex mutex_;
  Pools open_;
  Pools ended_;  // with memory left on their books
  Pools never_destroyed_;
  PoolNames names_;
  std::unique_ptr<UpkeepThread> publisher_;
  std::unique_ptr<UpkeepThread> chores_;
};

Registry& registry() { return process_local<Registry>(); }

// This runs after the program's static destructors.
[[gnu::destructor]] void write_last_records() try {
  if (os::exiting()) registry().for_each([](Core& core) { core.write_last_record(); });
} catch (const std::bad_alloc&) {
  // They keep the books from the start of the exit.
}

/// A background unpin could freeze the process at any moment. So the slabs that a pool left at its
/// end wait for a call that may unpin anyway: any pool's trim, or its end.
void release_leftovers_of_ended_pools() noexcept try {
  for (const auto& [address, core] : registry().ended_pools()) {
    core->release_leftovers();
    registry().drop_if_finished(*core);
  }
} catch (const std::exception&) {
  // They stay on their ledgers, and the next call has another try.
}

}  // namespace

std::shared_ptr<Core> open_pool(const Settings& settings, os::System system) {
  Settings resolved = resolve_settings(settings, system);
  if (backing::kind_of(resolved.backing).traits.needs_owner &&
      resolved.fallback == Fallback::none) {
    driver::api();  // so that a missing driver shows now
  }
  os::set_exit_task([] { registry().shut_down(); });
  return registry().open(std::move(resolved), std::move(system));
}

std::size_t trim_pool(Core& core, std::optional<std::size_t> keep_bytes) {
  if (!core.inherited()) release_leftovers_of_ended_pools();
  return core.trim(keep_bytes);
}

void end_pool(Core& core) noexcept {
  if (core.inherited()) return;
  const auto keep = core.weak_from_this().lock();
  release_leftovers_of_ended_pools();
  core.end();
  registry().note_end(core);
  registry().drop_if_finished(core);
}

bool is_registered(const Core* core) noexcept try {
  return registry().contains(core);
} catch (const std::bad_alloc&) {
  return false;  // there was no registry, and so no pool
}

}  // namespace pinledger::detail
