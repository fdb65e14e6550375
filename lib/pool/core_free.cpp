// Frees that need more than the thread's cache, and the naming of bad pointers.
#include "base/text.hpp"
#include "pool/core.hpp"

namespace pinledger::detail {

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

std::optional<Range> Core::find_block_slowly(const void* pointer) const {
  const Address address = address_of(pointer);
  for (const Generation* generation = generations_.newest(); generation != nullptr;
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

Core::Found Core::find_live(void* pointer, std::string_view action) {
  for (const Generation* generation = generations_.newest(); generation != nullptr;
       generation = generation->older) {
    const heap::Block block = generation->heap->find(address_of(pointer));
    if (block && block.slot->state() == heap::State::live) return {*generation, block};
  }
  refuse_pointer(pointer, action);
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
  books_.count_error(status);
  throw Error(status, concat("pool ", in_quotes(options_.name), " ", message));
}

}  // namespace pinledger::detail
