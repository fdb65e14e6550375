#include "faults/faults.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstdlib>
#include <map>
#include <new>
#include <utility>

#include "base/range.hpp"
#include "os/stack.hpp"
#include "support/cuda.hpp"

namespace pinledger::test {

thread_local Countdown heap_fault;
thread_local Countdown mmap_fault;

namespace {

struct Survey {
  std::map<std::array<Address, 48>, unsigned> times_seen;
  std::vector<bool> is_repeat;
};
thread_local Survey* survey = nullptr;

void note_allocation() {
  Survey* notes = std::exchange(survey, nullptr);  // its own allocations don't count
  std::array<Address, 48> stack{};
  os::capture_stack(stack);
  notes->is_repeat.push_back(++notes->times_seen[stack] > 2);
  survey = notes;
}

}  // namespace

std::vector<bool> find_repeated_allocations(const std::function<void()>& work) {
  Survey notes;
  survey = &notes;
  work();
  survey = nullptr;
  return std::move(notes.is_repeat);
}

}  // namespace pinledger::test

namespace {

void* allocate(std::size_t bytes, std::align_val_t alignment = std::align_val_t{16}) noexcept {
  // The stand-in is C++ too, but a real driver would not throw.
  using namespace pinledger::test;
  if (survey != nullptr && !stand_in()->is_in_call()) note_allocation();
  if (heap_fault.is_armed() && !stand_in()->is_in_call() && heap_fault.is_due()) return nullptr;
  const auto unit = static_cast<std::size_t>(alignment);
  return std::aligned_alloc(unit, pinledger::round_up(bytes + (bytes == 0 ? 1 : 0), unit));
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the linker's --wrap needs these names
extern "C" void* __real_mmap(void*, std::size_t, int, int, int, off_t);
extern "C" void* __wrap_mmap(void* at, std::size_t bytes, int access, int flags, int file,
                             off_t offset) {
  if (!pinledger::test::mmap_fault.is_due())
    return __real_mmap(at, bytes, access, flags, file, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}
// NOLINTEND(readability-identifier-naming)

// All the forms, since a sanitizer replaces each one that we leave.
void* operator new(std::size_t bytes) { return or_throw(allocate(bytes)); }
void* operator new[](std::size_t bytes) { return or_throw(allocate(bytes)); }
void* operator new(std::size_t bytes, std::align_val_t unit) {
  return or_throw(allocate(bytes, unit));
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(bytes);
}
void* operator new[](std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete[](void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*unit*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*unit*/) noexcept {
  std::free(memory);
}
