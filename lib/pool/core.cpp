#include "pool/core.hpp"

#include "backing/region_pin.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "os/memory.hpp"
#include "pool/messages.hpp"
#include "slabs/recheck.hpp"

namespace pinledger::detail {
namespace {

using slabs::Generation;

constexpr std::chrono::milliseconds kSecond{1000};

}  // namespace

Core::Core(Settings resolved, os::System system)
    : settings_(std::move(resolved)),
      system_(std::move(system)),
      next_publication_(os::Clock::now() + kSecond) {}

// Checks of the caller's input.

void Core::require_own_process() const {
  if (!mark_.inherited()) [[likely]]
    return;
  throw Error(PINLEDGER_FORKED,
              concat("pool ", in_quotes(settings_.name),
                     " belongs to the parent of this forked process. Make a new pool here"));
}

void Core::check_request(std::size_t bytes, std::size_t alignment, std::uint32_t tag) {
  require_own_process();
  if (!profiler_.tags().contains(tag)) [[unlikely]] {
    refuse(PINLEDGER_UNKNOWN_TAG, concat("has no tag ", tag, ". A tag belongs to one pool"));
  }
  if (alignment - 1 >= kMaxAlignment || (alignment & (alignment - 1)) != 0) [[unlikely]] {
    refuse(PINLEDGER_INVALID_ARGUMENT,
           concat("can't align to ", alignment, ": use a power of two up to 2 MiB"));
  }
  if (bytes > heap::kLargestBlock) [[unlikely]] {
    refuse(PINLEDGER_SIZE_OVERFLOW,
           concat("can't provide ", bytes, " bytes: the limit is 8 TiB. Was the size negative?"));
  }
}

Core::Found Core::find_live(void* pointer, std::string_view action) {
  for (const Generation* generation = slabs_.generations.newest(); generation != nullptr;
       generation = generation->older) {
    const heap::Block block = generation->heap->find(address_of(pointer));
    if (block && block.slot->state() == heap::State::live) return {*generation, block};
  }
  refuse_pointer(pointer, action);
}

std::optional<Range> Core::find_block_slowly(const void* pointer) const {
  const Address address = address_of(pointer);
  for (const Generation* generation = slabs_.generations.newest(); generation != nullptr;
       generation = generation->older) {
    const heap::Heap& heap = *generation->heap;
    heap::Block block = heap.find(address);
    // A forked child can't take the lock that the search needs.
    if (!block && !mark_.inherited()) {
      const auto begin = heap.live_block_around(address);
      if (begin == 0U) return Range{};
      block = heap.find(begin.value_or(0));
    }
    if (block) return block.live_range();
  }
  return std::nullopt;
}

void Core::refuse_pointer(void* pointer, std::string_view action) {
  const Address address = address_of(pointer);
  const std::string start = concat("can't ", action, " ", format_address(address), ": ");
  const auto block = find_block(pointer);
  if (!block) {
    refuse(PINLEDGER_FOREIGN_POINTER,
           start + "it is a foreign pointer, in none of the pool's slabs");
  }
  if (block->bytes == 0 || block->begin == address) {
    refuse(PINLEDGER_DOUBLE_FREE, start + "it is not live. Is this a double free?");
  }
  refuse(PINLEDGER_INTERIOR_POINTER,
         concat(start, "it is an interior pointer, ", address - block->begin,
                " bytes into the block at ", format_address(block->begin)));
}

void Core::refuse(Status status, const std::string& message) {
  census_.count_error(status);
  throw Error(status, concat("pool ", in_quotes(settings_.name), " ", message));
}

// Blocks.

void* Core::allocate_slowly(std::size_t bytes, std::size_t alignment, std::uint32_t tag,
                            Blocking blocking, std::uint64_t caller) {
  check_request(bytes, alignment, tag);
  if (bytes == 0) return nullptr;
  const heap::Request request{bytes, alignment, profiler_.stamp_for(bytes, tag, caller)};
  if (const Generation* generation = slabs_.generations.current()) [[likely]] {
    const std::size_t wish = generation->heap->take_wish_for_slab();
    if (wish > 0 && blocking == Blocking::allowed) slabs_.grower.grow_for_thread(*generation, wish);
    if (void* block = generation->heap->allocate(request)) [[likely]]
      return block;
  }
  return finder_.allocate(request, blocking);
}

void Core::free_slowly(void* pointer) {
  if (pointer == nullptr || mark_.inherited()) return;
  const Found found = find_live(pointer, "free");
  if (!streams_.free(*found.generation.heap, found.block)) refuse_pointer(pointer, "free");
}

void Core::free(void* pointer, Stream stream) {
  if (pointer == nullptr || mark_.inherited()) return;
  const auto [generation, block] = find_live(pointer, "free");
  if (!streams_.free(*generation.heap, block, stream, generation.context)) {
    refuse_pointer(pointer, "free");
  }
}

void Core::use(void* pointer, Stream stream) {
  require_own_process();
  if (pointer == nullptr) return;
  const auto [generation, block] = find_live(pointer, "use");
  streams_.use(*generation.heap, block, stream, generation.context);
}

void Core::free_after_all_work(void* pointer) {
  if (pointer == nullptr || mark_.inherited()) return;
  const auto [generation, block] = find_live(pointer, "free");
  if (!streams_.free_after_all_work(*generation.heap, block)) refuse_pointer(pointer, "free");
}

void Core::note_receiver(void* pointer, const pinledger_frame& producer) {
  require_own_process();
  if (pointer == nullptr) return;
  std::atomic<heap::BlockInfo>& info = find_live(pointer, "hand over").block.slot->info;
  heap::BlockInfo before = info.load(std::memory_order_acquire);
  heap::Stamp stamp = before.stamp();
  if (stamp.origin == 0) return;
  profile::StackTable& stacks = profiler_.stacks();
  stamp.origin = stacks.intern_caller(stacks.interval_of(stamp.origin), &producer);
  if (stamp.origin == 0) return;
  info.compare_exchange_strong(before, heap::BlockInfo::live(before.padding(), stamp),
                               std::memory_order_acq_rel);
}

std::uint32_t Core::tag(std::string_view name, bool long_lived) {
  require_own_process();
  return profiler_.tags().intern(name, long_lived);
}

std::uint32_t Core::set_thread_tag(std::uint32_t tag) {
  check_request(0, kDefaultAlignment, tag);
  return profiler_.set_thread_tag(tag);
}

// Slabs.

void Core::reserve(std::size_t bytes, std::size_t largest_block) {
  check_request(std::max(bytes, largest_block), kDefaultAlignment, 0);
  if (bytes > 0) finder_.reserve(bytes, largest_block);
}

std::size_t Core::trim(std::optional<std::size_t> keep_bytes) {
  require_own_process();
  streams_.deferred_waits().settle();
  streams_.collect(stream::FenceLane::Tidy::idle_queues);
  finder_.tidy();
  const std::size_t released =
      keep_bytes ? slabs_.releaser.trim(*keep_bytes) : slabs_.releaser.trim_unreserved();
  if (const Generation* generation = slabs_.generations.newest())
    slabs_.grower.start_afresh(*generation);
  books_.publish();
  return released;
}

void Core::on_pressure(std::function<void(std::size_t)> callback) {
  require_own_process();
  finder_.on_pressure(std::move(callback));
}

std::size_t Core::pin(void* begin, std::size_t bytes, std::uint32_t tag) {
  check_request(bytes, kDefaultAlignment, tag);
  if (bytes == 0) return 0;
  const Range range{address_of(begin), bytes};
  if (begin == nullptr || range.end() + os::page_size() < range.begin) {
    refuse(PINLEDGER_INVALID_ARGUMENT, concat("can't pin memory at ", format_address(range.begin)));
  }
  return finder_.pin(range, profiler_.stamp_for(bytes, tag, profile::caller_key())) % kTickets;
}

heap::Stamp Core::prepare_for_region(std::size_t bytes, std::uint32_t tag) {
  check_request(bytes, kDefaultAlignment, tag);
  if (bytes == 0) refuse(PINLEDGER_INVALID_ARGUMENT, "can't make a region of 0 bytes");
  const heap::Stamp stamp = profiler_.stamp_for(bytes, tag, profile::caller_key());
  finder_.prepare_for_pin(bytes, stamp.tag);
  return stamp;
}

std::size_t Core::pin_region(backing::RegionPin pin, heap::Stamp stamp) {
  const std::shared_lock lock(region_pins_);
  if (ending_) throw Error(PINLEDGER_CANCELLED, "the region's pool has ended");
  pin.is_cancelled = [this, by_caller = std::move(pin.is_cancelled)] {
    return ending_ || os::exiting() || by_caller();
  };
  return finder_.pin(pin.memory.range(), stamp, &pin) % kTickets;
}

void Core::unpin(void* begin, std::optional<std::size_t> ticket) {
  if (begin == nullptr || mark_.inherited()) return;
  for (const auto& [id, generation] : slabs_.table.borrowed_at(address_of(begin))) {
    if (ticket && generation % kTickets != *ticket) continue;
    // In this order, since a reset may be noticed between the two.
    if (slabs_.releaser.unpin_borrowed(id) || slabs_.table.forget_lost_range(id)) return;
  }
  refuse(PINLEDGER_FOREIGN_POINTER, concat("can't unpin ", format_address(address_of(begin)),
                                           ": no range that it pinned starts there"));
}

// The books.

void Core::look_around() {
  require_own_process();
  slabs_.generations.notice_reset();
  streams_.collect();
  slabs::recheck_unreleased(slabs_.table, system_);
}

Stats Core::stats() {
  look_around();
  return census_.stats();
}

ledger::Books Core::books() {
  look_around();
  return books_.books();
}

Audit Core::audit() {
  look_around();
  return books_.audit();
}

void Core::reset_peaks() {
  look_around();
  census_.reset_peaks();
}

void Core::publish() {
  look_around();
  slabs::recheck_inherited(slabs_.table, system_);
  books_.publish();
}

// The pool's upkeep and its end.

std::chrono::milliseconds Core::keep_books() {
  profiler_.tick();
  const os::Clock::time_point now = os::Clock::now();
  if (now >= next_publication_) {
    next_publication_ = now + kSecond;
    slabs::recheck_unreleased(slabs_.table, system_);
    slabs::recheck_inherited(slabs_.table, system_);
    books_.publish_on_schedule();
  }
  return std::min(profiler_.clock().tick_period(),
                  std::chrono::ceil<std::chrono::milliseconds>(next_publication_ - now));
}

std::chrono::milliseconds Core::do_chores() {
  const std::lock_guard lock(chores_mutex_);
  const Generation* generation = slabs_.generations.newest();
  const std::chrono::milliseconds release_after = settings_.release_after.value_or(kNever);
  if (generation != nullptr) {
    slabs_.generations.notice_reset();
    streams_.collect_in_background();
    generation->heap->drain_caches(heap::Heap::Drain::idle_since_last_time);
    generation->heap->calm_down();
    slabs_.table.sweep_lost();
    if (release_after != kNever && !ended_) slabs_.releaser.release_idle(*generation->heap);
  }
  return std::clamp(release_after / 4, std::chrono::milliseconds(10), kSecond);
}

void Core::end() noexcept {
  if (mark_.inherited()) return;
  try {
    // At exit the kernel is about to take everything back, and the chores may be stuck.
    ending_ = true;
    if (!os::exiting()) {
      const std::lock_guard no_region_pins(region_pins_);
      const std::lock_guard lock(chores_mutex_);
      streams_.finish(stream::deadline_after(settings_.wait_timeout));
      finder_.tidy();
      slabs_.releaser.release_all();
    }
    for (const std::string& warning : describe_leftovers(books_.books())) warn(warning);
    finder_.on_pressure(nullptr);
  } catch (const std::exception& error) {
    warn(error.what());
  }
  slabs_.generations.let_go_of_owner();
  census_.mark_ended();
  books_.publish();
  const slabs::SlabTotals totals = slabs_.table.totals();
  left_memory_in_use_ = totals.all_slabs() > totals.unreleased.slabs;
  ended_ = true;
}

void Core::release_leftovers() {
  if (!ended_ || !left_memory_in_use_ || os::exiting()) return;
  finder_.tidy();
  slabs_.releaser.release_all();
}

bool Core::is_finished() const {
  if (!ended_) return false;
  // A range that was lost to a reset holds no memory, whether or not the program still unpins it.
  const slabs::SlabTotals totals = slabs_.table.totals();
  return totals.all_slabs() == totals.of(slabs::SlabState::lost_borrowed).slabs;
}

void Core::close() noexcept {
  books_.close_ledger();
  slabs_.budget.leave_group();
}

}  // namespace pinledger::detail
