// A plain CUDA program. Each argument is a step, and one that is at fault prints its place.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <iostream>
#include <pinledger/pinledger.hpp>

#include "programs/select_gpu.hpp"

#define AT_FAULT(call) (call, std::cout << "careless.cpp:" << __LINE__ << std::endl)

namespace {

using namespace pinledger::literals;

constexpr std::size_t kBytes = 128_MiB;
constexpr unsigned kFlags = 3;
constexpr std::uint64_t kZero = 0;

pinledger::Buffer freed_by_a_static_destructor;

void* map_private() {
  return ::mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void use_virtual_memory(bool unmaps) {
  const std::array<int, 8> on_host{1, 0, 3, 0};
  std::uint64_t address = 0;
  std::uint64_t handle = 0;
  call_driver("cuMemAddressReserve", &address, kBytes, kZero, kZero, kZero);
  AT_FAULT(call_driver("cuMemCreate", &handle, kBytes, on_host.data(), kZero));
  call_driver("cuMemMap", address, kBytes, kZero, handle, kZero);
  call_driver("cuMemRelease", handle);
  if (unmaps) call_driver("cuMemUnmap", address, kBytes);
}

/// Maps and unmaps over and over, as PyTorch's expandable segments do.
void remap() {
  const std::array<int, 8> on_host{1, 0, 3, 0};
  std::uint64_t address = 0;
  std::uint64_t host = 0;
  call_driver("cuMemAddressReserve", &address, 2_MiB, kZero, kZero, kZero);
  call_driver("cuMemCreate", &host, 2_MiB, on_host.data(), kZero);
  for (int round = 0; round < 200; ++round) {
    // The stand-in has no device memory. Its handles are descriptors, so this one is as unknown.
    const auto device = static_cast<std::uint64_t>(::dup(static_cast<int>(host)));
    for (const std::uint64_t handle : {host, device}) {
      call_driver("cuMemMap", address, 2_MiB, kZero, handle, kZero);
      call_driver("cuMemUnmap", address, 2_MiB);
    }
    call_driver("cuMemRelease", device);
  }
  call_driver("cuMemRelease", host);
}

void be_careful() {
  void* memory = nullptr;
  call_driver("cuMemHostAlloc", &memory, kBytes, kFlags);
  call_driver("cuMemFreeHost", memory);
  memory = map_private();
  call_driver("cuMemHostRegister", memory, kBytes, kFlags);
  call_driver("cuMemHostUnregister", memory);
  ::munmap(memory, kBytes);
  use_virtual_memory(true);
  freed_by_a_static_destructor = pinledger::default_pool().allocate(1_MiB);
}

/// Forks a child that makes shared memory of its own, aligned as the driver's is.
void fork_a_mapper() {
  std::array<int, 2> ready{};
  char mark = 0;
  if (::pipe(ready.data()) != 0) return;
  if (::fork() == 0) {
    ::usleep(50'000);  // the kernel gives the time of a fork in clock ticks
    char* const room = static_cast<char*>(map_private());
    std::ignore = ::mmap(room + 2_MiB - reinterpret_cast<std::uintptr_t>(room) % 2_MiB, kBytes / 2,
                         PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    std::ignore = ::write(ready[1], &mark, 1);
    ::_exit(std::cin.get());
  }
  std::ignore = ::read(ready[0], &mark, 1);
}

void fork_over_a_slab() {
  pinledger::Pool pool(pinledger::parse_options("backing=host_alloc,fork=share"));
  pool.reserve(kBytes);
  if (::fork() == 0) ::_exit(std::cin.get());
}

void take_step(const std::string& step) {
  void* memory = nullptr;
  if (step == "careful") be_careful();
  if (step == "leak") AT_FAULT(call_driver("cuMemHostAlloc", &memory, kBytes, kFlags));
  if (step == "pool") AT_FAULT(std::ignore = pinledger::default_pool().allocate(1_KiB).detach());
  if (step == "vmm") use_virtual_memory(false);
  if (step == "remap") remap();
  if (step == "register" || step == "unmap") {
    AT_FAULT(call_driver("cuMemHostRegister", memory = map_private(), kBytes, kFlags));
    if (step == "unmap") ::munmap(memory, kBytes);
  }
  if (step == "other_gpu" || step == "fork") {
    call_driver("cuMemHostAlloc", &memory, kBytes, kFlags);
    if (step == "other_gpu") select_gpu(1);
    if (step == "fork" && ::fork() == 0) ::_exit(std::cin.get());
    AT_FAULT(call_driver("cuMemFreeHost", memory));
  }
  if (step == "fork_a_mapper") fork_a_mapper();
  if (step == "fork_over_a_slab") fork_over_a_slab();
  if (step == "malloc") std::memset(map_private(), 1, kBytes);
  if (step == "reset") call_driver("cuDevicePrimaryCtxReset", 0);
  if (step == "wait") {
    std::cout << ::getpid() << std::endl;
    std::cin.get();
  }
}

}  // namespace

int main(int argc, char** argv) try {
  select_gpu(0);
  for (int index = 1; index < argc; ++index) take_step(argv[index]);
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
