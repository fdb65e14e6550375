// libpinledger_hooks.so: what is done about each hooked call.
#include "preload/hooks.hpp"

#include <cstring>

#include "backing/borrowed_range.hpp"
#include "preload/process.hpp"

namespace pinledger::preload {
namespace {

using driver::kSuccess;
using ledger::WatchTag;
using watch::PinBook;
using watch::Watcher;

/// The driver is asked about this in place of memory that the program has freed.
constexpr char kNeverPinned = 0;

/// What the pool knows of an address. Nothing, in a process that is only watched.
Server::Found find_served(Address address) {
  Server::Found found;
  Process::attempt([&] { found = process().server.find(address); });
  return found;
}

/// The pointer for which the driver gives the answer that it would have given for `pointer`.
void* twin_for(void* pointer) {
  const Server::Found found = find_served(address_of(pointer));
  void* twin = nullptr;
  if (found.block) Process::attempt([&] { twin = process().server.twin_of(*found.block); });
  if (twin != nullptr) return twin;
  return found.block || found.is_unused ? pointer_to(address_of(&kNeverPinned)) : pointer;
}

/// The driver has answered for the slab, or for kNeverPinned.
void correct_attribute(void* out, int which, const Server::Found& found, Address address) {
  const auto put = [&](std::uint64_t value) { std::memcpy(out, &value, sizeof value); };
  if (found.is_unused && which == driver::kPointerHostAddress) {
    if (*static_cast<const void**>(out) == &kNeverPinned) put(address);
  }
  if (!found.block) return;
  if (which == driver::kPointerRangeStart) put(found.block->range.begin);
  if (which == driver::kPointerRangeSize) put(found.block->range.bytes);
  if (which == driver::kPointerBufferId) put(found.block->id);
}

Address address_to_ask(const Server::Found& found, Address address) {
  return found.is_unused ? address_of(&kNeverPinned) : address;
}

std::optional<Result> serve(void** out, std::size_t bytes, unsigned flags) {
  Process& self = process();
  const auto context = self.contexts.current();
  if (!context) return std::nullopt;
  watch::Stack stack;
  self.note([&](Watcher& books) { stack = books.has_record() ? books.caller() : nullptr; });
  const auto result = self.server.allocate(out, bytes, flags, *context, stack);
  if (result == kSuccess && stack) {
    self.note([&](Watcher& books) { books.note_block({address_of(*out), bytes}, stack); });
  }
  return result;
}

template <class Call>
Result allocate(void** out, std::size_t bytes, unsigned flags, Call call_driver) {
  if (out == nullptr || bytes == 0) return call_driver();
  Process& self = process();
  std::optional<Result> served;
  Process::attempt([&] {
    self.end_contexts(self.contexts.take_ended());
    if (self.serves) served = serve(out, bytes, flags);
  });
  if (served) return *served;
  const Result result = call_driver();
  if (result != kSuccess) return result;
  self.note([&](Watcher& books) {
    const auto stack =
        books.note_pin(WatchTag::allocated, {address_of(*out), bytes}, self.context_key());
    if (self.serves && stack) books.note_event(WatchTag::not_served, bytes, stack);
  });
  return result;
}

template <class Call>
Result unpin(Address begin, Call call_driver) {
  Process& self = process();
  std::optional<PinBook::Pin> pin;
  self.note_if_open([&](Watcher& books) { pin = books.begin_free(begin); });
  const Result result = call_driver();
  if (pin) {
    self.note([&](Watcher& books) {
      books.end_free(*pin, result == kSuccess, pin->context ? self.context_key() : nullptr);
    });
  }
  return result;
}

template <class Work>
void change_book(Work work) {
  process().note_if_open([&](Watcher& books) { books.change(work); });
}

Result noticing_ended_contexts(Result result) {
  Process::attempt([] { process().end_contexts(process().contexts.take_ended()); });
  return result;
}

void note_pool(MemoryPool pool, const MemoryLocation& location, int type) {
  if (type == driver::kPinnedAllocation && location.is_on_host()) {
    Process::attempt([&] { process().add_host_pool(pool); });
  }
}

class ProcessHooks final : public Hooks {
 public:
  void start() override {
    process().note([](Watcher& /*books*/) {});
  }

  Result init(Next<unsigned> next, unsigned flags) override {
    const Result result = next(flags);
    if (result == kSuccess) start();
    return result;
  }

  void note_block(const void* block, std::size_t bytes) override {
    if (bytes == 0) {
      return process().note_if_open([&](Watcher& books) { books.forget_block(address_of(block)); });
    }
    process().note([&](Watcher& books) {
      if (books.has_record()) books.note_adapters_block({address_of(block), bytes});
    });
  }

  // Contexts.

  Result reset_primary(Next<int> next, int device) override {
    // Beforehand, so that the pool gives its slabs back in good order and loses none.
    Process::attempt([&] {
      Process& self = process();
      if (const auto context = self.contexts.primary_of(device)) self.end_served_blocks(*context);
    });
    return noticing_ended_contexts(next(device));
  }

  Result release_primary(Next<int> next, int device) override {
    return noticing_ended_contexts(next(device));
  }

  Result destroy_context(Next<driver::Context> next, driver::Context context) override {
    const Result result = next(context);
    if (result == kSuccess) {
      Process::attempt([&] { process().end_contexts(process().contexts.take(context)); });
    }
    return result;
  }

  // Allocation and registration.

  Result host_alloc(Next<void**, std::size_t, unsigned> next, void** out, std::size_t bytes,
                    unsigned flags) override {
    return allocate(out, bytes, flags, [&] { return next(out, bytes, flags); });
  }

  Result alloc_host(Next<void**, std::size_t> next, void** out, std::size_t bytes) override {
    return allocate(out, bytes, 0, [&] { return next(out, bytes); });
  }

  Result free_host(Next<void*> next, void* begin) override {
    Process& self = process();
    std::optional<Result> served;
    Process::attempt([&] {
      self.end_contexts(self.contexts.take_ended());
      self.note_if_open([&](Watcher& books) { books.forget_block(address_of(begin)); });
      served = self.server.free(address_of(begin));
    });
    return served ? *served : unpin(address_of(begin), [&] { return next(begin); });
  }

  Result host_register(Next<void*, std::size_t, unsigned> next, void* begin, std::size_t bytes,
                       unsigned flags) override {
    if (find_served(address_of(begin)).block) {
      void* twin = twin_for(begin);
      return twin != &kNeverPinned ? next(twin, std::min<std::size_t>(bytes, 1), flags)
                                   : next(begin, bytes, flags);
    }
    if ((flags & driver::kRegisterIoMemory) != 0) return next(begin, bytes, flags);
    Process& self = process();
    const Range range{address_of(begin), bytes};
    Process::attempt([&] {
      if (!self.serves || !self.contexts.current()) return;
      backing::prepare_for_registration(range, (flags & driver::kRegisterReadOnly) != 0);
    });
    const Result result = next(begin, bytes, flags);
    if (result != kSuccess) return result;
    self.note(
        [&](Watcher& books) { books.note_pin(WatchTag::registered, range, self.context_key()); });
    return result;
  }

  Result host_unregister(Next<void*> next, void* begin) override {
    // The first block of a slab has the address of the pool's own registration.
    return unpin(address_of(begin), [&] { return next(twin_for(begin)); });
  }

  // Questions about a pointer.

  Result host_flags(Next<unsigned*, void*> next, unsigned* out, void* pointer) override {
    return next(out, twin_for(pointer));
  }

  Result address_range(Next<DeviceAddress*, std::size_t*, DeviceAddress> next, DeviceAddress* begin,
                       std::size_t* bytes, DeviceAddress address) override {
    const Server::Found found = find_served(address);
    const Result result = next(begin, bytes, address_to_ask(found, address));
    if (result != kSuccess || !found.block) return result;
    if (begin != nullptr) *begin = found.block->range.begin;
    if (bytes != nullptr) *bytes = found.block->range.bytes;
    return result;
  }

  Result attribute(Next<void*, int, DeviceAddress> next, void* out, int which,
                   DeviceAddress address) override {
    const Server::Found found = find_served(address);
    const Result result = next(out, which, address_to_ask(found, address));
    if (result == kSuccess) correct_attribute(out, which, found, address);
    return result;
  }

  Result attributes(Next<unsigned, int*, void**, DeviceAddress> next, unsigned count, int* which,
                    void** out, DeviceAddress address) override {
    const Server::Found found = find_served(address);
    const Result result = next(count, which, out, address_to_ask(found, address));
    for (unsigned index = 0; result == kSuccess && index < count; ++index) {
      correct_attribute(out[index], which[index], found, address);
    }
    return result;
  }

  // Virtual memory. What ends is noted before the driver can give it to another thread.

  Result create(Next<MemoryHandle*, std::size_t, const MemoryProperties*, driver::Id> next,
                MemoryHandle* out, std::size_t bytes, const MemoryProperties* properties,
                driver::Id flags) override {
    const Result result = next(out, bytes, properties, flags);
    if (result == kSuccess && properties->location.is_on_host()) {
      process().note([&](Watcher& books) { books.note_handle(*out, bytes); });
    }
    return result;
  }

  Result retain(Next<MemoryHandle*, void*> next, MemoryHandle* out, void* pointer) override {
    const Result result = next(out, pointer);
    if (result == kSuccess) change_book([&](PinBook& book) { book.retain(*out); });
    return result;
  }

  Result release(Next<MemoryHandle> next, MemoryHandle handle) override {
    change_book([&](PinBook& book) { book.release(handle); });
    return next(handle);
  }

  Result map(Next<DeviceAddress, std::size_t, std::size_t, MemoryHandle, driver::Id> next,
             DeviceAddress begin, std::size_t bytes, std::size_t offset, MemoryHandle handle,
             driver::Id flags) override {
    const Result result = next(begin, bytes, offset, handle, flags);
    if (result == kSuccess) change_book([&](PinBook& book) { book.map(begin, handle); });
    return result;
  }

  Result unmap(Next<DeviceAddress, std::size_t> next, DeviceAddress begin,
               std::size_t bytes) override {
    change_book([&](PinBook& book) { book.unmap({begin, bytes}); });
    return next(begin, bytes);
  }

  // Stream-ordered pools.

  Result create_pool(Next<MemoryPool*, const driver::PoolProperties*> next, MemoryPool* out,
                     const driver::PoolProperties* properties) override {
    const Result result = next(out, properties);
    if (result == kSuccess) note_pool(*out, properties->location, properties->type);
    return result;
  }

  Result get_pool(Next<MemoryPool*, MemoryLocation*, int> next, MemoryPool* out,
                  MemoryLocation* location, int type) override {
    const Result result = next(out, location, type);
    if (result == kSuccess) note_pool(*out, *location, type);
    return result;
  }

  Result destroy_pool(Next<MemoryPool> next, MemoryPool pool) override {
    const bool was_host_pool = process().is_host_pool(pool);
    process().remove_host_pool(pool);
    const Result result = next(pool);
    if (result != kSuccess && was_host_pool) {
      Process::attempt([&] { process().add_host_pool(pool); });
    }
    return result;
  }

  Result alloc_async(Next<DeviceAddress*, std::size_t, MemoryPool, driver::Stream> next,
                     DeviceAddress* out, std::size_t bytes, MemoryPool pool,
                     driver::Stream stream) override {
    const Result result = next(out, bytes, pool, stream);
    if (result == kSuccess && process().is_host_pool(pool)) {
      // Such a block belongs to no context.
      process().note([&](Watcher& books) {
        books.note_pin(WatchTag::stream_ordered, {*out, bytes}, nullptr);
      });
    }
    return result;
  }

  Result free_async(Next<DeviceAddress, driver::Stream> next, DeviceAddress begin,
                    driver::Stream stream) override {
    if (!process().has_had_host_pool()) return next(begin, stream);
    return unpin(begin, [&] { return next(begin, stream); });
  }

  Result free(Next<DeviceAddress> next, DeviceAddress begin) override {
    if (!process().has_had_host_pool()) return next(begin);
    return unpin(begin, [&] { return next(begin); });
  }
};

constinit ProcessHooks process_hooks;

}  // namespace
}  // namespace pinledger::preload

extern "C" [[gnu::visibility("default")]] pinledger::preload::Hooks* pinledger_hooks(bool watches) {
  pinledger::preload::Process::set_watching(watches);
  return &pinledger::preload::process_hooks;
}
