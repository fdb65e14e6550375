#pragma once

#include <functional>
#include <memory>
#include <shared_mutex>

#include <pinledger/pool.hpp>

#include "pool/memory_finder.hpp"

namespace pinledger::detail {

/// One pool: it checks each call, and passes it to the part whose job it is. Pool and the C API
/// stand on it, and their headers give the contract of each call.
class Core : public std::enable_shared_from_this<Core> {
 public:
  /// Use open_pool, which also registers it.
  Core(Settings resolved, os::System system);

  /// A Pool over a core that open_pool returned.
  static Pool wrap(std::shared_ptr<Core> core) { return Pool(std::move(core)); }

  /// Inline, so that the sampler learns the caller of the API's function.
  [[nodiscard, gnu::always_inline]] void* allocate(std::size_t bytes, std::size_t alignment,
                                                   std::uint32_t tag, Blocking blocking) {
    const std::uint64_t caller = profile::caller_key();
    void* block = alignment == kDefaultAlignment ? allocate_warm(bytes, tag, caller) : nullptr;
    return block != nullptr ? block : allocate_slowly(bytes, alignment, tag, blocking, caller);
  }

  void free(void* pointer) {
    const slabs::Generation* generation = slabs_.generations.newest();
    if (generation == nullptr || mark_.inherited() ||
        !generation->heap->try_free(address_of(pointer))) [[unlikely]] {
      free_slowly(pointer);
    }
  }

  void free(void* pointer, Stream stream);
  void use(void* pointer, Stream stream);
  void free_after_all_work(void* pointer);
  void note_receiver(void* pointer, const pinledger_frame& producer);
  /// Absent outside the slabs, and empty outside the live blocks.
  [[nodiscard]] std::optional<Range> find_block(const void* pointer) const {
    const slabs::Generation* generation = slabs_.generations.newest();
    const heap::Block block =
        generation != nullptr ? generation->heap->find(address_of(pointer)) : heap::Block{};
    return block ? block.live_range() : find_block_slowly(pointer);
  }

  std::uint32_t tag(std::string_view name, bool long_lived);
  std::uint32_t set_thread_tag(std::uint32_t tag);
  void reserve(std::size_t bytes, std::size_t largest_block);
  /// With no `keep_bytes`, it keeps just what reserve() has pinned.
  std::size_t trim(std::optional<std::size_t> keep_bytes);
  void on_pressure(std::function<void(std::size_t)> callback);

  /// A range can be pinned again after a reset, and then has two pins to end. A ticket tells them
  /// apart. It is below kTickets.
  static constexpr std::size_t kTickets = 64;
  std::size_t pin(void* begin, std::size_t bytes, std::uint32_t tag);
  /// With no ticket, it ends the pin that is in force first.
  void unpin(void* begin, std::optional<std::size_t> ticket = std::nullopt);

  /// The part of a region's pin that depends on the calling thread: its GPU, its tag and its stack.
  heap::Stamp prepare_for_region(std::size_t bytes, std::uint32_t tag);
  /// The rest, on any thread. The pool's end cancels it. Returns a ticket, as pin() does.
  std::size_t pin_region(backing::RegionPin pin, heap::Stamp stamp);

  // These first take a look at the streams, the owner and the unreleased slabs.

  [[nodiscard]] Stats stats();
  [[nodiscard]] ledger::Books books();
  [[nodiscard]] Audit audit();
  void reset_peaks();
  void publish();

  [[nodiscard]] const Settings& settings() const noexcept { return settings_; }
  [[nodiscard]] const os::System& system() const noexcept { return system_; }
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
  [[nodiscard]] bool is_finished() const;

  /// It ended with memory that a Buffer or a PinnedRange may still point to.
  [[nodiscard]] bool left_memory_in_use() const noexcept { return left_memory_in_use_; }

  /// Releases the slabs that have emptied since its end.
  void release_leftovers();
  void write_last_record() noexcept {
    if (!settings_.record.empty()) books_.publish();
  }
  /// Removes its files.
  void close() noexcept;

 private:
  struct Found {
    const slabs::Generation& generation;
    heap::Block block;
  };

  /// Null for all that is out of the ordinary: bad input, a sample, a reset, or no block at hand.
  void* allocate_warm(std::size_t bytes, std::uint32_t tag, std::uint64_t caller) {
    if (!profiler_.tags().contains(tag) || mark_.inherited()) [[unlikely]]
      return nullptr;
    const slabs::Generation* generation = slabs_.generations.current();
    profile::Profiler::ThreadNotes* thread = profiler_.known_thread();
    if (generation == nullptr || thread == nullptr) [[unlikely]]
      return nullptr;
    const std::size_t lane = thread->sampler.lane_of(caller, bytes);
    if (thread->sampler.is_due(lane, bytes)) [[unlikely]]
      return nullptr;
    const std::uint32_t own_tag = tag != 0 ? tag : thread->tag;
    void* block = nullptr;
    if (bytes - 1 < heap::kLargestSmallBlock) [[likely]] {
      block = generation->heap->allocate_cached(bytes, {own_tag, profiler_.clock().epoch()});
    } else if (bytes - 1 < heap::kLargestBlock) {
      block = generation->heap->allocate_large(bytes, {own_tag, profiler_.clock().epoch()});
    }
    if (block != nullptr) [[likely]]
      thread->sampler.count(lane, bytes);
    return block;
  }

  void* allocate_slowly(std::size_t bytes, std::size_t alignment, std::uint32_t tag,
                        Blocking blocking, std::uint64_t caller);
  void free_slowly(void* pointer);
  [[nodiscard]] std::optional<Range> find_block_slowly(const void* pointer) const;
  Found find_live(void* pointer, std::string_view action);
  void look_around();

  void require_own_process() const;
  void check_request(std::size_t bytes, std::size_t alignment, std::uint32_t tag);
  [[noreturn]] void refuse_pointer(void* pointer, std::string_view action);
  [[noreturn]] void refuse(Status status, const std::string& message);

  ProcessMark mark_;
  const Settings settings_;
  const os::System system_;
  profile::Profiler profiler_{settings_, system_};
  slabs::PoolSlabs slabs_{settings_, system_, ledger::directory(),
                          [this] { books_.publish_slabs(); }};
  stream::StreamOrder streams_{system_};
  Census census_{settings_, profiler_, slabs_, streams_};
  Bookkeeper books_{settings_, system_, census_, profiler_.clock()};
  MemoryFinder finder_{settings_, slabs_, streams_, census_, books_};

  std::shared_mutex region_pins_;  // each holds it shared, so that the end can wait for them
  std::atomic<bool> ending_{false};
  std::mutex chores_mutex_;
  bool left_memory_in_use_ = false;  // set before ended_
  std::atomic<bool> ended_{false};
  os::Clock::time_point next_publication_;  // the publishing thread's
};

}  // namespace pinledger::detail
