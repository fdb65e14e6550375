#pragma once

#include <functional>
#include <memory>

#include <pinledger/pool.hpp>

#include "base/per_thread.hpp"
#include "pool/grower.hpp"
#include "profile/sampler.hpp"
#include "profile/stack_table.hpp"

namespace pinledger::detail {

/// What Pool and the C API stand on. Their headers give the contract of each call.
/// The registry keeps a core for as long as it has memory on its books.
class Core : public std::enable_shared_from_this<Core> {
 public:
  /// Use open_pool, which also registers it.
  Core(Options resolved, os::System system);

  /// A Pool over a core that was opened with another System.
  static Pool wrap(std::shared_ptr<Core> core) { return Pool(std::move(core)); }

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment, std::uint32_t tag,
                               Blocking blocking) {
    void* block = alignment == kDefaultAlignment ? allocate_warm(bytes, tag) : nullptr;
    return block != nullptr ? block : allocate_slowly(bytes, alignment, tag, blocking);
  }

  void free(void* pointer) {
    const Generation* generation = generations_.newest();
    if (generation == nullptr || mark_.inherited() ||
        !generation->heap->try_free(address_of(pointer))) [[unlikely]] {
      free_slowly(pointer);
    }
  }

  void free(void* pointer, Stream stream);
  void use(void* pointer, Stream stream);
  void free_after_all_work(void* pointer);
  /// Absent outside the slabs, and empty outside the live blocks.
  [[nodiscard]] std::optional<Range> find_block(const void* pointer) const {
    const Generation* generation = generations_.newest();
    const heap::Block block =
        generation != nullptr ? generation->heap->find(address_of(pointer)) : heap::Block{};
    return block ? block.live_range() : find_block_slowly(pointer);
  }

  std::uint32_t tag(std::string_view name, bool long_lived);
  std::uint32_t set_thread_tag(std::uint32_t tag);
  void reserve(std::size_t bytes, std::size_t largest_block);
  std::size_t trim(std::size_t keep_bytes);
  void pin(void* begin, std::size_t bytes, std::uint32_t tag);
  void unpin(void* begin);
  void on_pressure(std::function<void(std::size_t)> callback);

  /// The books, after a look at the streams, the owner and the unreleased slabs.
  Bookkeeper& fresh_books();

  [[nodiscard]] const Options& options() const noexcept { return options_; }
  [[nodiscard]] bool inherited() const noexcept { return mark_.inherited(); }

  /// Whether pinledger_pool_destroy may end it.
  bool owned_by_c = false;

  // For the registry.

  void open_ledger() { books_.open_ledger(); }

  /// Publishes when it is due, and returns the time until the next call. No driver call.
  std::chrono::milliseconds keep_books();

  /// The background work that needs the driver. Returns the time until the next call.
  std::chrono::milliseconds do_chores();

  /// Releases what it can, and reports what it can't.
  void end() noexcept;

  /// It has ended, and no memory is left on its books.
  [[nodiscard]] bool is_finished();

  /// It ended with memory that a Buffer or a PinnedRange may still point to.
  [[nodiscard]] bool left_memory_in_use() const noexcept { return left_memory_in_use_; }

  /// Releases the slabs that have emptied since its end.
  void release_leftovers();
  void write_last_record() noexcept {
    if (!options_.record.empty()) books_.publish();
  }
  /// Removes its files.
  void close() noexcept;

 private:
  struct alignas(128) ThreadNotes {
    profile::Sampler sampler;
    std::uint32_t tag = 0;
  };
  struct Found {
    const Generation& generation;
    heap::Block block;
  };
  struct Purpose {
    std::string_view verb;
    std::size_t bytes;
    std::optional<std::uint32_t> tag;
    Blocking blocking = Blocking::allowed;
  };
  using Attempt = std::function<Outcome(const Generation&, Backing)>;

  /// Null for all that is out of the ordinary: bad input, a sample, a reset, or no block at hand.
  void* allocate_warm(std::size_t bytes, std::uint32_t tag) {
    if (!tags_.contains(tag) || mark_.inherited()) [[unlikely]]
      return nullptr;
    const Generation* generation = generations_.current();
    ThreadNotes* thread = threads_.peek();
    if (generation == nullptr || thread == nullptr || thread->sampler.is_due(bytes)) [[unlikely]]
      return nullptr;
    const std::uint32_t own_tag = tag != 0 ? tag : thread->tag;
    void* block = nullptr;
    if (bytes - 1 < heap::kLargestSmallBlock) [[likely]] {
      block = generation->heap->allocate_cached(bytes, {own_tag, clock_.epoch()});
    } else if (bytes - 1 < heap::kLargestBlock) {
      block = generation->heap->allocate_large(bytes, {own_tag, clock_.epoch()});
    }
    if (block != nullptr) [[likely]]
      thread->sampler.count(bytes);
    return block;
  }

  // core.cpp
  void require_own_process() const;
  void tidy();
  void report_leftovers();

  // core_allocate.cpp
  ThreadNotes& own_notes();
  heap::Stamp stamp_for(std::size_t bytes, std::uint32_t tag);
  void* allocate_slowly(std::size_t bytes, std::size_t alignment, std::uint32_t tag,
                        Blocking blocking);
  void check_request(std::size_t bytes, std::size_t alignment, std::uint32_t tag);
  void* find_memory(const Purpose& purpose, std::size_t least_bytes, const Attempt& attempt);
  Outcome relieve(const Purpose& purpose, const Attempt& attempt);
  Outcome fall_back(const slabs::Shortage& shortage, const Attempt& attempt, Blocking blocking);
  Outcome try_until_decided(const Attempt& attempt, Blocking blocking,
                            std::optional<Backing> backing = std::nullopt);
  bool call_pressure_callback(std::size_t bytes);
  std::string explain(const Purpose& purpose, std::string_view cause);

  // core_free.cpp
  void free_slowly(void* pointer);
  [[nodiscard]] std::optional<Range> find_block_slowly(const void* pointer) const;
  Found find_live(void* pointer, std::string_view action);
  [[noreturn]] void refuse_pointer(void* pointer, std::string_view action);
  [[noreturn]] void refuse(Status status, const std::string& message);

  ProcessMark mark_;
  PerThread<ThreadNotes> threads_;
  const Options options_;
  const os::System system_;
  slabs::Budget budget_{options_, system_, ledger::directory()};
  Inventory inventory_;
  alignas(64) Generations generations_{options_, system_, inventory_};
  alignas(64) profile::TagTable tags_;
  alignas(64) profile::AgeClock clock_{options_.leak_age, system_};
  stream::StreamOrder streams_{system_};
  profile::StackTable stacks_;
  Bookkeeper books_{
      {options_, system_, budget_, tags_, stacks_, generations_, clock_, inventory_, streams_}};
  Releaser releaser_{options_, system_, inventory_, generations_, books_};
  Grower grower_{options_, system_, budget_, inventory_, releaser_, books_};

  std::mutex callback_mutex_;
  std::shared_ptr<const std::function<void(std::size_t)>> pressure_callback_;
  std::atomic<bool> warned_of_fallback_{false};

  std::mutex chores_mutex_;
  bool left_memory_in_use_ = false;  // set before ended_
  std::atomic<bool> ended_{false};
  os::Clock::time_point next_publication_;  // the publishing thread's
};

}  // namespace pinledger::detail
