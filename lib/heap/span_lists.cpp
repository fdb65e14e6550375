#include "heap/span_lists.hpp"

#include <mutex>

namespace pinledger::heap {
namespace {

void push(Span*& head, Span& span) {
  span.next = head;
  span.link = &head;
  if (head != nullptr) head->link = &span.next;
  head = &span;
}

void unlink(Span& span) {
  *span.link = span.next;
  if (span.next != nullptr) span.next->link = span.link;
}

}  // namespace

SpanLists::~SpanLists() {
  for (List& list : lists_) {
    for (Span* span = list.newest; span != nullptr;)
      Span::destroy(std::exchange(span, span->older));
  }
}

std::size_t SpanLists::take(std::size_t size_class, std::span<FreeBlock> out, ArenaChoice& choice,
                            Reach reach) {
  List& list = lists_[size_class];
  const std::lock_guard lock(list.lock);
  if (list.with_room == nullptr) add_span(size_class, choice, reach);
  if (list.with_room == nullptr) return 0;
  Span& span = *list.with_room;
  std::size_t count = 0;
  while (count < out.size() && !span.none_free()) out[count++] = span.take();
  if (span.none_free()) unlink(span);
  list.free_blocks -= count;
  return count;
}

void SpanLists::put(std::size_t size_class, std::span<const FreeBlock> blocks) noexcept {
  List& list = lists_[size_class];
  const std::lock_guard lock(list.lock);
  list.free_blocks += blocks.size();
  for (const FreeBlock& block : blocks) {
    Span& span = *map_.get(block.address).span();
    if (span.none_free()) push(list.with_room, span);
    span.put(*block.slot);
    if (!span.all_free()) continue;
    unlink(span);
    push(list.idle, span);
    list.free_blocks -= span.slots().size();
    // Out of the map first: once the extent is free, another thread may put its own entry there.
    map_span(*span.extent, {});
    ranges_.free(*span.extent);
  }
}

void SpanLists::add_span(std::size_t size_class, ArenaChoice& choice, Reach reach) {
  List& list = lists_[size_class];
  if (list.idle == nullptr) {
    Span* made = Span::make(size_class);
    made->older = list.newest.load(std::memory_order_relaxed);
    list.newest.store(made, std::memory_order_release);
    push(list.idle, *made);
  }
  Extent* extent = ranges_.allocate(span_cut(size_class), choice, reach);
  if (extent == nullptr) return;
  Span& span = *list.idle;
  unlink(span);
  span.start(*extent);
  push(list.with_room, span);
  list.free_blocks += span.slots().size();
  map_span(*extent, PageMap::Entry(&span));
}

void SpanLists::map_span(const Extent& extent, PageMap::Entry entry) noexcept {
  const Range range = extent.range();
  for (Address at = range.begin; at < range.end(); at += kGranule) map_.set(at, entry);
}

std::size_t SpanLists::free_bytes() const noexcept {
  std::size_t bytes = 0;
  for (std::size_t index = 0; index < kClassCount; ++index) {
    bytes += lists_[index].free_blocks * kSizeClasses[index].block_bytes;
  }
  return bytes;
}

}  // namespace pinledger::heap
