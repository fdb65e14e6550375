#include "api/registry.hpp"

#include <list>
#include <set>
#include <system_error>

#include "api/options.hpp"
#include "base/cleanup.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "ledger/layout.hpp"
#include "os/worker.hpp"

namespace pinledger::detail {
namespace {

class Registry {
 public:
  std::shared_ptr<Core> open(Options options, os::System system) {
    options.name = take_name(options.name);
    Cleanup free_name([this, name = options.name] {
      const std::lock_guard lock(mutex_);
      names_.erase(name);
    });
    auto core = std::make_shared<Core>(std::move(options), std::move(system));
    if (!os::exiting()) {
      core->open_ledger();
      start_workers();
    }
    const std::lock_guard lock(mutex_);
    pools_.push_back(core);
    free_name.cancel();
    for (const auto& worker : {publisher_.get(), chores_.get()}) {
      if (worker != nullptr) worker->wake();
    }
    return core;
  }

  void drop_if_finished(Core& core) noexcept {
    if (!core.is_finished()) return;
    core.close();
    const auto last_reference = core.weak_from_this().lock();  // ends after the lock does
    const std::lock_guard lock(mutex_);
    const auto entry = std::find(pools_.begin(), pools_.end(), last_reference);
    if (entry == pools_.end()) return;
    names_.erase(core.options().name);
    // The thread that gave back the last of its memory may not have left that call yet.
    if (core.left_memory_in_use()) {
      never_destroyed_.splice(never_destroyed_.end(), pools_, entry);
    } else {
      pools_.erase(entry);
    }
  }

  bool contains(const Core* wanted) noexcept {
    const std::lock_guard lock(mutex_);
    return std::any_of(pools_.begin(), pools_.end(),
                       [&](const auto& core) { return core.get() == wanted; });
  }

  std::list<std::shared_ptr<Core>> pools() {
    const std::lock_guard lock(mutex_);
    return pools_;
  }

  void shut_down() {
    std::unique_lock lock(mutex_);
    const auto workers = {publisher_.get(), chores_.get()};
    lock.unlock();
    for (os::Worker* worker : workers) {
      if (worker != nullptr) worker->stop(std::chrono::milliseconds(500));
    }
    lock.lock();
    for (const auto& core : pools_) core->close();
  }

 private:
  /// The name is a label, so two pools must not have the same.
  std::string take_name(const std::string& wanted) {
    const std::lock_guard lock(mutex_);
    std::string name = wanted;
    for (int number = 2; !names_.insert(name).second; ++number) {
      const std::string suffix = concat("-", number);
      name = wanted.substr(0, ledger::kLongestName - suffix.size()) + suffix;
    }
    return name;
  }

  template <class Task>
  std::unique_ptr<os::Worker> make_worker(const char* name, Task task) {
    return std::make_unique<os::Worker>(name, [this, task] {
      std::chrono::milliseconds pause = std::chrono::hours(1);
      for (const auto& core : pools()) {
        try {
          pause = std::min(pause, task(*core));
        } catch (const std::exception&) {
          // One pool's trouble must not stop the work for the others.
          pause = std::min<std::chrono::milliseconds>(pause, std::chrono::seconds(1));
        }
      }
      return pause;
    });
  }

  void start_workers() try {
    const std::lock_guard lock(mutex_);
    if (!publisher_) {
      publisher_ = make_worker(ledger::kPublisherThread, [this](Core& core) {
        drop_if_finished(core);
        return core.keep_books();
      });
    }
    if (!chores_)
      chores_ = make_worker("pinledger-chore", [](Core& core) { return core.do_chores(); });
  } catch (const std::system_error& error) {
    warn(concat("can't start a background thread (", error.what(),
                "), so the ledger is updated only when slabs change"));
  }

  std::mutex mutex_;
  std::list<std::shared_ptr<Core>> pools_;
  std::list<std::shared_ptr<Core>> never_destroyed_;
  std::set<std::string> names_;
  std::unique_ptr<os::Worker> publisher_;
  std::unique_ptr<os::Worker> chores_;
};

Registry& registry() { return process_local<Registry>(); }

// This runs after the program's static destructors.
[[gnu::destructor]] void write_last_records() try {
  if (!os::exiting()) return;
  for (const auto& core : registry().pools()) core->write_last_record();
} catch (const std::bad_alloc&) {
  // They keep the books from the start of the exit.
}

}  // namespace

std::shared_ptr<Core> open_pool(const Options& options, os::System system) {
  Options resolved = resolve_options(options, system);
  if (resolved.backing != Backing::pageable && resolved.fallback == Fallback::none) driver::api();
  os::set_exit_task([] { registry().shut_down(); });
  os::notice_exit_first();
  return registry().open(std::move(resolved), std::move(system));
}

void end_pool(Core& core) noexcept {
  if (core.inherited()) return;
  const auto keep = core.weak_from_this().lock();
  release_leftovers_of_ended_pools();
  core.end();
  registry().drop_if_finished(core);
}

bool is_registered(const Core* core) noexcept try {
  return registry().contains(core);
} catch (const std::bad_alloc&) {
  return false;  // there was no registry, and so no pool
}

void release_leftovers_of_ended_pools() noexcept try {
  for (const auto& core : registry().pools()) {
    core->release_leftovers();
    registry().drop_if_finished(*core);
  }
} catch (const std::exception&) {
  // They stay on their ledgers, and the next call has another try.
}

}  // namespace pinledger::detail
