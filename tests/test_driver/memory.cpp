// Pinned memory, as real mappings of the kinds that the real driver makes.
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <fcntl.h>
#include <algorithm>
#include <bit>
#include <cstdio>
#include <fstream>
#include <span>
#include <thread>

#include "base/range.hpp"
#include "test_driver/state.hpp"

namespace test_driver {
namespace {

using pinledger::address_of;
using pinledger::pointer_to;
using pinledger::round_up;

constexpr std::size_t kPage = 4096;
constexpr std::size_t kHugePage = std::size_t{2} << 20U;

void* reserve_addresses(std::size_t bytes, void* fixed = nullptr) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (fixed != nullptr ? MAP_FIXED : 0);
  void* raw = ::mmap(fixed, bytes + (fixed != nullptr ? 0 : kHugePage), PROT_NONE, flags, -1, 0);
  if (raw == MAP_FAILED) return nullptr;
  if (fixed != nullptr) return raw;
  const std::size_t lead = round_up(address_of(raw), kHugePage) - address_of(raw);
  char* begin = static_cast<char*>(raw) + lead;
  if (lead > 0) ::munmap(raw, lead);
  ::munmap(begin + bytes, kHugePage - lead);
  return begin;
}

/// With no file, this shows as "/dev/zero (deleted)", with an inode of its own.
bool map_shared(void* at, std::size_t bytes, int file = -1, std::size_t offset = 0) {
  const int flags = MAP_SHARED | MAP_FIXED | (state().settings.populates ? MAP_POPULATE : 0) |
                    (file < 0 ? MAP_ANONYMOUS : 0);
  return ::mmap(at, bytes, PROT_READ | PROT_WRITE, flags, file, static_cast<off_t>(offset)) == at;
}

void count_pages(const Pin& pin, std::uint64_t& counter) {
  if (pin.kind != Pin::Kind::virtual_memory) counter += round_up(pin.bytes, kPage) / kPage;
  const State& s = state();
  if (s.settings.vmstat_path.empty()) return;
  const std::string draft = s.settings.vmstat_path + ".new";
  std::ofstream(draft) << "nr_foll_pin_acquired " << s.pages_acquired << "\nnr_foll_pin_released "
                       << s.pages_released << '\n';
  if (std::rename(draft.c_str(), s.settings.vmstat_path.c_str()) != 0) misuse("can't write vmstat");
}

/// Marks a pin or an unpin, and holds the door open for another thread to be caught in it.
class Pinning {
 public:
  explicit Pinning(Lock& lock) {
    if (++inside > 1 && state().settings.abort_on_overlap) misuse("two pin or unpin calls overlap");
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    lock.lock();
  }
  ~Pinning() { --inside; }
  Pinning(const Pinning&) = delete;
  Pinning& operator=(const Pinning&) = delete;

 private:
  static inline int inside = 0;
};

bool refuses(std::size_t bytes) {
  return state().counts.pinned_bytes + bytes > state().settings.most_pinned_bytes;
}

void add_pin(void* begin, const Pin& pin) {
  State& s = state();
  (s.pins[address_of(begin)] = pin).id = ++s.last_id;
  ++s.counts.pins;
  s.counts.pinned_bytes += pin.bytes;
  count_pages(pin, s.pages_acquired);
}

void let_go(std::uintptr_t begin, const Pin& pin, bool keep_addresses = false) {
  State& s = state();
  if (pin.kind == Pin::Kind::allocated && !keep_addresses) {
    ::munmap(pointer_to(begin), pin.bytes);
  } else if (pin.kind != Pin::Kind::registered) {
    reserve_addresses(pin.bytes, pointer_to(begin));
  }
  s.counts.pinned_bytes -= pin.bytes;
  count_pages(pin, s.pages_released);
}

/// A page that is spliced into a pipe has a reference in the kernel, as a pinned page has.
std::shared_ptr<void> hold_page(std::uintptr_t address) {
  std::array<int, 2> ends{};
  const iovec byte{pointer_to(address), 1};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return nullptr;
  ::vmsplice(ends[1], &byte, 1, 0);
  ::close(ends[1]);
  return {nullptr, [end = ends[0]](void* /*nothing*/) { ::close(end); }};
}

Result unpin(Lock& lock, std::uintptr_t begin, Pin::Kind kind, Result if_unknown) {
  State& s = state();
  Result result = kSuccess;
  Context context = current_context(result);
  if (kind != Pin::Kind::virtual_memory) {
    if (context == nullptr || (result = unsafe_during_capture()) != kSuccess) return result;
  }
  const Pinning pinning(lock);
  if (kind != Pin::Kind::virtual_memory && s.settings.unpins_wait) {
    s.unpin_is_waiting = true;
    wait_for_work(lock, [&](const CUstream_st& stream) { return stream.context == context; });
    s.unpin_is_waiting = false;
  }
  const auto found = s.pins.find(begin);
  if (found == s.pins.end() || found->second.kind != kind) return if_unknown;
  Pin pin = std::move(s.pins.extract(found).mapped());
  ++s.counts.unpins;
  const bool foreign = pin.context != nullptr && pin.context != context;
  if (foreign) ++s.counts.unpins_under_other_context;
  const Keep keep = s.settings.keep;
  if (keep == Keep::everything || (keep == Keep::freed_under_other_context && foreign) ||
      (keep == Keep::everything_after_second_gpu && s.gpus_used.size() > 1)) {
    if (kind == Pin::Kind::registered) pin.page_reference = hold_page(begin);
    s.kept.emplace(begin, pin);
    s.counts.kept_bytes += pin.bytes;
  } else {
    let_go(begin, pin);
  }
  return kSuccess;
}

const Pin* pin_in(pinledger::Range range) {
  const auto after = state().pins.lower_bound(range.end());
  if (after == state().pins.begin()) return nullptr;
  const auto& [begin, pin] = *std::prev(after);
  return range.overlap({begin, pin.bytes}) > 0 ? &pin : nullptr;
}

int preferred_numa_node() {
  int mode = 0;
  std::array<unsigned long, 16> nodes{};
  const bool known = ::syscall(SYS_get_mempolicy, &mode, nodes.data(), 1025UL, 0UL, 0UL) == 0;
  return known && mode == MPOL_PREFERRED ? std::countr_zero(nodes[0]) : -1;
}

void check_flags(unsigned flags) {
  if (flags != kPortableAndMapped && !state().settings.takes_any_flags) {
    misuse("memory that is not portable and mapped");
  }
}

TEST_DRIVER_CALL(cuMemHostAlloc, void** out, std::size_t bytes, unsigned flags) {
  State& s = state();
  Result result = kSuccess;
  Context context = current_context(result);
  if (context == nullptr || (result = unsafe_during_capture()) != kSuccess) return result;
  check_flags(flags);
  constexpr unsigned kWriteCombined = 4;
  if (out == nullptr || flags > (kPortableAndMapped | kWriteCombined)) return kInvalidValue;
  *out = nullptr;
  if (bytes == 0) return kSuccess;
  const Pinning pinning(lock);
  const std::size_t asked_bytes = bytes;
  bytes = std::max(round_up(bytes, kPage), kHugePage);
  if (refuses(bytes)) return kOutOfMemory;
  const auto reused = s.addresses_to_reuse.extract(bytes);
  *out = reused ? reused.mapped() : reserve_addresses(bytes);
  if (*out == nullptr) return kOutOfMemory;
  if (!map_shared(*out, bytes)) {
    ::munmap(*out, bytes);
    return kOutOfMemory;
  }
  s.counts.last_numa_node = preferred_numa_node();
  add_pin(*out, {.bytes = bytes, .context = context, .asked_bytes = asked_bytes, .flags = flags});
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemAllocHost, void** out, std::size_t bytes) {
  return cuMemHostAlloc(lock, out, bytes, 0);
}

TEST_DRIVER_CALL(cuMemFreeHost, void* begin) {
  if (begin == nullptr) return kSuccess;
  return unpin(lock, address_of(begin), Pin::Kind::allocated, kInvalidValue);
}

TEST_DRIVER_CALL(cuMemHostRegister, void* begin, std::size_t bytes, unsigned flags) {
  Result result = kSuccess;
  Context context = current_context(result);
  if (context == nullptr || (result = unsafe_during_capture()) != kSuccess) return result;
  check_flags(flags & ~kRegisterReadOnly);
  const Pinning pinning(lock);
  if (!state().settings.registers) return kNotSupported;
  if (const Pin* pin = pin_in({address_of(begin), bytes})) {
    return pin->kind == Pin::Kind::allocated ? kInvalidValue : kAlreadyRegistered;
  }
  if (refuses(bytes)) return kOutOfMemory;
  constexpr int kPopulateRead = 22;
  constexpr int kPopulateWrite = 23;
  const std::size_t lead = address_of(begin) % kPage;
  char* const first_page = static_cast<char*>(begin) - lead;
  std::vector<unsigned char> present(round_up(bytes + lead, kPage) / kPage);
  ::mincore(first_page, bytes + lead, present.data());
  state().counts.pages_made_in_registration +=
      static_cast<std::size_t>(std::ranges::count(present, 0));
  const bool only_reads = (flags & kRegisterReadOnly) != 0;
  // The kernel gives this error for memory that does not allow the access.
  if (::madvise(first_page, bytes + lead, only_reads ? kPopulateRead : kPopulateWrite) != 0 &&
      errno == EINVAL && ::madvise(nullptr, 0, kPopulateRead) == 0) {
    return kInvalidValue;
  }
  add_pin(begin, {Pin::Kind::registered, bytes, context});
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemHostUnregister, void* begin) {
  return unpin(lock, address_of(begin), Pin::Kind::registered, kNotRegistered);
}

TEST_DRIVER_CALL(cuMemAddressReserve, DeviceAddress* out, std::size_t bytes,
                 std::size_t /*alignment*/, DeviceAddress /*hint*/, Id /*flags*/) {
  *out = address_of(reserve_addresses(bytes));
  return *out != 0 ? kSuccess : kOutOfMemory;
}

TEST_DRIVER_CALL(cuMemAddressFree, DeviceAddress begin, std::size_t bytes) {
  return ::munmap(pointer_to(begin), bytes) == 0 ? kSuccess : kInvalidValue;
}

TEST_DRIVER_CALL(cuMemCreate, MemoryHandle* out, std::size_t bytes,
                 const MemoryProperties* properties, Id /*flags*/) {
  if (bytes % kHugePage != 0 || properties->location.type != MemoryLocation::kHostNuma) {
    return kInvalidValue;
  }
  if (::syscall(SYS_get_mempolicy, nullptr, nullptr, 0UL, 0UL, 0UL) != 0 && errno == EPERM) {
    return kInvalidValue;
  }
  const Pinning pinning(lock);
  if (refuses(bytes)) return kOutOfMemory;
  state().counts.last_numa_node = properties->location.id;
  const int file = ::memfd_create("nvidiactl", MFD_CLOEXEC);
  if (file < 0 || ::ftruncate(file, static_cast<off_t>(bytes)) != 0) return kOutOfMemory;
  *out = static_cast<MemoryHandle>(file);
  ++state().counts.memory_handles;
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemRelease, MemoryHandle handle) {
  --state().counts.memory_handles;
  return ::close(static_cast<int>(handle)) == 0 ? kSuccess : kInvalidValue;
}

TEST_DRIVER_CALL(cuMemMap, DeviceAddress begin, std::size_t bytes, std::size_t offset,
                 MemoryHandle handle, Id /*flags*/) {
  if (!map_shared(pointer_to(begin), bytes, static_cast<int>(handle), offset)) return kOutOfMemory;
  add_pin(pointer_to(begin), {Pin::Kind::virtual_memory, bytes});
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemSetAccess, DeviceAddress begin, std::size_t /*bytes*/,
                 const MemoryAccess* access, std::size_t count) {
  const auto pin = state().pins.find(begin);
  if (pin == state().pins.end()) return kInvalidValue;
  for (const MemoryAccess& entry : std::span(access, count)) {
    if (entry.location.type == MemoryLocation::kDevice)
      pin->second.access.insert(entry.location.id);
  }
  return kSuccess;
}

TEST_DRIVER_CALL(cuMemUnmap, DeviceAddress begin, std::size_t /*bytes*/) {
  return unpin(lock, begin, Pin::Kind::virtual_memory, kInvalidValue);
}

}  // namespace

void map_driver_files() {
  static bool mapped = false;
  if (std::exchange(mapped, true)) return;
  std::string folder = "/tmp/test-driver-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) misuse("can't make a folder");
  for (const std::string name : {"/nvidiactl", "/nvidia-uvm"}) {
    const int file = ::open((folder + name).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
    void* at = ::mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (name == "/nvidia-uvm") ::madvise(at, kPage, MADV_DONTFORK);
    ::close(file);
    ::unlink((folder + name).c_str());
  }
  ::rmdir(folder.c_str());
  map_shared(reserve_addresses(kHugePage), kHugePage);
}

void drop_memory_of(Context context) {
  State& s = state();
  const auto drop = [&](const auto& entry) {
    const auto& [begin, pin] = entry;
    if (pin.context != context) return false;
    const bool reuse = s.settings.reuses_addresses_after_reset && pin.kind == Pin::Kind::allocated;
    if (reuse) s.addresses_to_reuse.emplace(pin.bytes, pointer_to(begin));
    let_go(begin, pin, reuse);
    return true;
  };
  std::erase_if(s.pins, drop);
  std::erase_if(s.kept, [&](const auto& entry) {
    if (entry.second.context == context) s.counts.kept_bytes -= entry.second.bytes;
    return drop(entry);
  });
}

void let_go_of_kept_memory() {
  for (const auto& [begin, pin] : std::exchange(state().kept, {})) let_go(begin, pin);
  state().counts.kept_bytes = 0;
}

void drop_all_memory() {
  let_go_of_kept_memory();
  for (const auto& [begin, pin] : std::exchange(state().pins, {})) let_go(begin, pin);
  state().addresses_to_reuse.clear();
}

const std::pair<const std::uintptr_t, Pin>* find_pin(std::uintptr_t address) {
  return pin_in({address, 1}) != nullptr ? &*std::prev(state().pins.upper_bound(address)) : nullptr;
}

bool is_copyable(const void* address, std::size_t bytes) {
  auto pin = state().pins.upper_bound(address_of(address));
  if (pin == state().pins.begin()) return true;
  --pin;
  const std::size_t offset = address_of(address) - pin->first;
  return offset >= pin->second.bytes || offset + bytes <= pin->second.bytes;
}

}  // namespace test_driver
