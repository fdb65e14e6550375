// The way from a request that the thread's cache could not serve to a block, or to an error.
#include "base/cleanup.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "driver/pin_scope.hpp"
#include "os/memory.hpp"
#include "pool/core.hpp"

namespace pinledger::detail {
namespace {

constexpr std::size_t kMostTagsNamed = 5;

// Getting these back means waiting for all queued work, which only this much is worth.
constexpr std::size_t kMostLateBytes = 128_MiB;

thread_local bool in_pressure_callback = false;

}  // namespace

void Core::check_request(std::size_t bytes, std::size_t alignment, std::uint32_t tag) {
  require_own_process();
  if (!tags_.contains(tag)) [[unlikely]] {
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

Core::ThreadNotes& Core::own_notes() {
  if (ThreadNotes* notes = threads_.peek()) return *notes;
  ThreadNotes& adopted = threads_.mine();
  adopted.tag = 0;  // they may have been another thread's
  return adopted;
}

std::uint32_t Core::set_thread_tag(std::uint32_t tag) {
  check_request(0, kDefaultAlignment, tag);
  return std::exchange(own_notes().tag, tag);
}

heap::Stamp Core::stamp_for(std::size_t bytes, std::uint32_t tag) {
  ThreadNotes& thread = own_notes();
  heap::Stamp stamp{tag != 0 ? tag : thread.tag, clock_.epoch()};
  const std::uint64_t interval = thread.sampler.decide(bytes, options_.sample_every);
  if (interval > 0) stamp.origin = stacks_.intern_caller(interval);
  return stamp;
}

void* Core::allocate_slowly(std::size_t bytes, std::size_t alignment, std::uint32_t tag,
                            Blocking blocking) {
  check_request(bytes, alignment, tag);
  if (bytes == 0) return nullptr;
  heap::Request request{bytes, alignment, stamp_for(bytes, tag)};
  if (const Generation* generation = generations_.current()) [[likely]] {
    if (void* block = generation->heap->allocate(request)) [[likely]]
      return block;
  }
  const auto attempt = [&](const Generation& generation, Backing backing) -> Outcome {
    request.stamp.epoch = clock_.epoch();
    heap::Heap& heap = *generation.heap;
    streams_.collect();
    generations_.sweep_lost();
    if (void* block = heap.allocate(request)) return {true, block};

    // Before it grows, the pool gets back what may be keeping whole slabs in use.
    if (blocking == Blocking::allowed &&
        streams_.deferred_waits().bytes() > std::max(options_.max_spare, kMostLateBytes)) {
      streams_.deferred_waits().settle();
    }
    if (!request.is_small() || generation.is_out_of_reach()) heap.drain_caches();
    if (void* block = heap.allocate(request)) return {true, block};
    return grower_.grow(generation, backing, request, blocking);
  };
  return find_memory({"allocate", request.bytes, request.stamp.tag, blocking},
                     backing::size_rule(options_.backing).at_least(request.cut().bytes), attempt);
}

void Core::reserve(std::size_t bytes, std::size_t largest_block) {
  check_request(std::max(bytes, largest_block), kDefaultAlignment, 0);
  if (bytes == 0) return;
  // A piece is one large block, or a span of small ones.
  const heap::Request block{.bytes = largest_block > 0 ? largest_block : bytes, .stamp = {}};
  const heap::Cut piece = block.cut();
  const std::size_t blocks_in_piece =
      block.is_small() ? heap::kSizeClasses[heap::class_of(block.bytes)].blocks : 1;
  const std::size_t pieces = (bytes - 1) / (block.bytes * blocks_in_piece) + 1;
  const std::size_t pieces_in_slab = std::max<std::size_t>(heap::kFullSlab / piece.bytes, 1);
  const auto attempt = [&](const Generation& generation, Backing backing) -> Outcome {
    const std::size_t ready = generation.heap->ranges().count_pieces(piece);
    if (ready >= pieces) {
      grower_.keep_present_slabs();
      return {.done = true};
    }
    const heap::Cut next{piece.bytes * std::min(pieces - ready, pieces_in_slab), piece.alignment};
    Outcome outcome = grower_.reserve(generation, backing, next);
    // Releasing what is already reserved to reserve it again would never end.
    if (outcome.shortage) outcome.shortage->smallest_useful_slab = piece.bytes;
    outcome.done = false;
    return outcome;
  };
  find_memory({"reserve", bytes, std::nullopt},
              backing::size_rule(options_.backing).at_least(piece.bytes * pieces), attempt);
}

void Core::pin(void* begin, std::size_t bytes, std::uint32_t tag) {
  check_request(bytes, kDefaultAlignment, tag);
  if (bytes == 0) return;
  const Range range{address_of(begin), bytes};
  if (begin == nullptr || range.end() + os::page_size() < range.begin) {
    refuse(PINLEDGER_INVALID_ARGUMENT, concat("can't pin memory at ", format_address(range.begin)));
  }
  const heap::Stamp stamp = stamp_for(bytes, tag);
  find_memory({"pin", bytes, stamp.tag}, os::whole_pages(range).bytes,
              [&](const Generation& generation, Backing backing) {
                return grower_.borrow(generation, backing, range, stamp);
              });
}

void* Core::find_memory(const Purpose& purpose, std::size_t least_bytes, const Attempt& attempt) {
  Outcome outcome{.shortage = budget_.rules_out(least_bytes)};
  try {
    if (!outcome.shortage) outcome = relieve(purpose, attempt);
  } catch (const Error& error) {
    const Status status = error.status();
    if (status != PINLEDGER_NO_DRIVER && status != PINLEDGER_DRIVER_ERROR &&
        status != PINLEDGER_WOULD_WAIT)
      throw;
    outcome.shortage = {status, error.what(), std::nullopt};
  }
  if (const auto warning = budget_.take_warning()) {
    warn(concat("pool ", in_quotes(options_.name), ": memory is running low: ", *warning,
                ". Top tags: ", describe_top_tags(books_.books(), kMostTagsNamed)));
  }
  if (!outcome.shortage) return outcome.block;

  const Status status = outcome.shortage->status;
  const bool declined = purpose.blocking == Blocking::never && slabs::is_shortage(status);
  if (declined) {
    books_.count_decline();
    throw Error(status, concat("pool ", in_quotes(options_.name), " can't allocate ",
                               format_bytes(purpose.bytes), " now: ", outcome.shortage->cause));
  }
  books_.count_error(status);
  books_.publish();  // the program may be about to die of this
  throw Error(status, explain(purpose, outcome.shortage->cause));
}

Outcome Core::try_until_decided(const Attempt& attempt, Blocking blocking,
                                std::optional<Backing> backing) {
  while (true) {
    try {
      const Generation& generation = generations_.obtain(blocking);
      Outcome outcome = attempt(generation, backing.value_or(generation.backing));
      if (outcome.done || outcome.shortage) return outcome;
    } catch (const driver::OwnerWasReset&) {
      // The next round takes the new owner.
    }
  }
}

/// Tries each cure for a shortage in turn, the cheapest first.
Outcome Core::relieve(const Purpose& purpose, const Attempt& attempt) {
  const bool waits = purpose.blocking == Blocking::allowed;
  std::uint64_t retired = 0;
  Outcome outcome;
  const auto succeeds = [&] {
    retired = streams_.progress().retired;
    outcome = try_until_decided(attempt, purpose.blocking);
    return !outcome.shortage;
  };
  const auto succeeds_after_tidying = [&] {
    tidy();
    if (succeeds() || !waits) return !outcome.shortage;
    if (streams_.deferred_waits().bytes() > 0) {
      streams_.deferred_waits().settle();
      tidy();
      if (succeeds()) return true;
    }
    return releaser_.release_for(*outcome.shortage) > 0 && succeeds();
  };

  if (succeeds() || succeeds_after_tidying()) return outcome;
  if (waits) {
    if (call_pressure_callback(purpose.bytes) && succeeds_after_tidying()) return outcome;
    const auto deadline = stream::deadline_after(options_.wait_timeout);
    while (streams_.wait_for_progress(retired, deadline)) {
      if (succeeds_after_tidying()) return outcome;
    }
    // Other threads may have refilled their caches from what we drained, or been unpinning.
    if (succeeds_after_tidying()) return outcome;
  }
  return fall_back(*outcome.shortage, attempt, purpose.blocking);
}

Outcome Core::fall_back(const slabs::Shortage& shortage, const Attempt& attempt,
                        Blocking blocking) {
  if (shortage.status != PINLEDGER_PIN_REFUSED || options_.fallback == Fallback::none) {
    return {.shortage = shortage};
  }
  Outcome outcome = try_until_decided(attempt, blocking, Backing::pageable);
  if (!outcome.shortage && !warned_of_fallback_.exchange(true)) {
    warn(concat("pool ", in_quotes(options_.name),
                " falls back to pageable memory: ", shortage.cause));
  }
  return outcome;
}

bool Core::call_pressure_callback(std::size_t bytes) {
  std::unique_lock lock(callback_mutex_);
  const auto callback = pressure_callback_;
  lock.unlock();
  // A callback that allocates must not be called again for that.
  if (!callback || std::exchange(in_pressure_callback, true)) return false;
  const Cleanup leave([] { in_pressure_callback = false; });
  (*callback)(bytes);
  return true;
}

std::string Core::explain(const Purpose& purpose, std::string_view cause) {
  std::string text = concat("pool ", in_quotes(options_.name), " can't ", purpose.verb, " ",
                            format_bytes(purpose.bytes));
  if (purpose.tag.value_or(0) != 0) text += " for tag " + in_quotes(tags_.name(*purpose.tag));
  text += concat(": ", cause);
  const ledger::Books books = books_.books();
  const Stats& stats = books.stats;
  const Generation* generation = generations_.newest();
  if (generation == nullptr || stats.reserved_bytes + stats.unreleased_bytes == 0) return text;
  text += concat(". Of ", format_bytes(stats.reserved_bytes), " reserved, ",
                 format_bytes(stats.live_bytes), " is live, ", format_bytes(stats.pending_bytes),
                 " pending and ", format_bytes(stats.free_bytes), " free; the largest hole is ",
                 format_bytes(generation->heap->ranges().largest_hole()));
  if (stats.unreleased_bytes > 0) {
    text += concat(". Another ", format_bytes(stats.unreleased_bytes), " is unreleased");
  }
  return text + ". Top tags: " + describe_top_tags(books, kMostTagsNamed);
}

}  // namespace pinledger::detail
