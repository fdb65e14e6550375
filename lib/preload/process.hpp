#pragma once

#include <set>

#include "base/log.hpp"
#include "preload/server.hpp"
#include "watch/watcher.hpp"

namespace pinledger::preload {

/// What the hooks know of this process. A forked child gets a new one. Thread-safe.
class Process {
 public:
  Process();

  /// False leaves the books to CUPTI. Call it before anything else.
  static void set_watching(bool watches);

  /// Runs `work` on the process's books, which the first call opens. A failure is logged once, and
  /// never becomes the program's.
  template <class Work>
  void note(Work work) noexcept {
    attempt([&] {
      if (watch::Watcher* books = watcher()) work(*books);
    });
  }
  /// The same for what undoes a pin. It opens no books: a forked child has pinned nothing.
  template <class Work>
  void note_if_open(Work work) noexcept {
    if (watcher_ != nullptr) note(work);
  }

  template <class Work>
  static void attempt(Work work) noexcept {
    try {
      work();
    } catch (const std::exception& error) {
      if (!has_warned.exchange(true)) warn(error.what());
    }
  }

  /// The current context, as the books name it. Null if there is none.
  const void* context_key();

  /// Frees what was served under the context. For one that is about to end, or has.
  void end_served_blocks(const KnownContext& context);
  void end_contexts(const std::vector<KnownContext>& ended);

  /// CUDA's stream-ordered pools that lie in host memory.
  void add_host_pool(driver::MemoryPool pool);
  void remove_host_pool(driver::MemoryPool pool);
  [[nodiscard]] bool is_host_pool(driver::MemoryPool pool);
  /// Programs use the same calls for device memory, at great rates, so this takes no lock.
  [[nodiscard]] bool has_had_host_pool() const { return has_had_host_pool_; }

  const bool serves;
  Contexts contexts;
  Server server;

 private:
  watch::Watcher* watcher();

  static inline constinit std::atomic<bool> has_warned{false};

  std::mutex mutex_;
  std::atomic<watch::Watcher*> watcher_{nullptr};  // never destroyed: static destructors may free
  bool has_tried_watcher_ = false;
  std::set<driver::MemoryPool> host_pools_;
  std::atomic<bool> has_had_host_pool_{false};
};

inline Process& process() { return process_local<Process>(); }

}  // namespace pinledger::preload
