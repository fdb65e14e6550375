// Many threads allocate, pass on and free blocks, and check their contents. At the end the books
// must equal the kernel's, and the metadata must not have grown since the first half.
// Usage: soak OPERATIONS THREADS [copies]. PINLEDGER_OPTIONS chooses the backing.
#include <malloc.h>

#include <cstring>
#include <future>
#include <iostream>
#include <random>

#include "pinledger/pinledger.hpp"
#include "support/cuda.hpp"

namespace {

using namespace pinledger;

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

/// The first word of a block holds its size and a serial number. Words throughout it repeat that.
template <class Visit>
void for_each_mark(std::uint64_t* block, std::uint64_t mark, Visit visit) {
  const std::size_t words = (mark & UINT32_MAX) / sizeof mark;
  // Every block starts at a multiple of 256 bytes, so any overlap hits a mark in a small one.
  const std::size_t stride = words > 1024 ? 512 : 32;
  for (std::size_t at = 0; at < words; at += stride) visit(block[at]);
  visit(block[words - 1]);
}

class Soak {
 public:
  explicit Soak(bool copies) : copies_(copies) {}

  void run(std::uint64_t operations, unsigned threads) {
    std::vector<std::future<void>> running(threads);
    for (auto& thread : running) {
      thread =
          std::async(std::launch::async, &Soak::work, this, ++last_seed_, operations / threads / 2);
    }
    for (auto& thread : running) thread.get();
    for (auto& place : places_) verify_and_free(place.exchange(nullptr));
    require(pool.stats().live_bytes == 0 && pool.audit().agrees(),
            "the books differ from the kernel's");
  }

  Pool pool;

 private:
  void verify_and_free(std::uint64_t* block) {
    if (block == nullptr) return;
    const std::uint64_t mark = *block;
    std::size_t bytes = 0;
    require(pinledger_find_block(pool.handle(), block, nullptr, &bytes) == 0 &&
                bytes == (mark & UINT32_MAX),
            "a block's first word changed");
    for_each_mark(block, mark,
                  [&](std::uint64_t word) { require(word == mark, "a block changed"); });
    pool.free(block);
  }

  /// The block is freed while its copy is queued, and others are written to before that is checked.
  void copy_and_churn(const test::OwnStream& stream, const test::DeviceMemory& device, char value) {
    Buffer buffer = pool.allocate(kCopyBytes);
    std::memset(buffer.data(), value, kCopyBytes);
    device.copy_from(buffer.data(), stream);
    buffer.release(stream);
    std::memset(pool.allocate(kCopyBytes).data(), ~value, kCopyBytes);
    require(device.is_filled_with(value, stream), "a copy read a reused block");
  }

  void work(unsigned seed, std::uint64_t pairs) {
    std::optional<test::OwnStream> stream;
    std::optional<test::DeviceMemory> device;
    if (copies_) {
      test::select_gpu(0);
      stream.emplace();
      device.emplace(kCopyBytes);
    }
    std::mt19937_64 random(seed);
    for (std::uint64_t pair = 1; pair <= pairs; ++pair) {
      const std::uint64_t draw = random();
      const std::size_t most = draw % 64 == 0 ? 1_MiB : std::size_t{64} << (draw >> 6U) % 8;
      const std::uint64_t mark = draw >> 32U << 32U | (8 + (draw >> 10U) % most);
      auto* block = static_cast<std::uint64_t*>(pool.allocate(mark & UINT32_MAX).detach());
      for_each_mark(block, mark, [&](std::uint64_t& word) { word = mark; });
      verify_and_free(places_[(draw >> 40U) % places_.size()].exchange(block));
      if (copies_ && pair % 1024 == 0) copy_and_churn(*stream, *device, static_cast<char>(draw));
      // Larger than any shared slab, so that pins and unpins go on throughout.
      if (pair % 1048576 == 4096) pool.allocate(66_MiB).release();
      if (pair % 32768 == 0) pool.trim();
    }
  }

  static constexpr std::size_t kCopyBytes = 256_KiB;
  bool copies_;
  unsigned last_seed_ = 0;
  std::array<std::atomic<std::uint64_t*>, 4096> places_{};
};

}  // namespace

int main(int argc, char** argv) try {
  require(argc >= 3, "usage: soak OPERATIONS THREADS [copies]");
  const auto operations = static_cast<std::uint64_t>(std::stod(argv[1]));
  const auto threads = static_cast<unsigned>(std::stoul(argv[2]));
  Soak soak(argc > 3);
  std::array<std::size_t, 2> metadata{};
  for (std::size_t& bytes : metadata) {
    soak.run(operations / 2, threads);
    const auto heap = ::mallinfo2();
    bytes = heap.uordblks + heap.hblkhd;  // large chunks are mapped, and counted apart
  }
  const Stats stats = soak.pool.stats();
  std::cout << stats.allocations + stats.frees << " operations, " << stats.pins << " pins, "
            << stats.unpins
            << " unpins. The books equal the kernel's. Heap in use: " << metadata[0] / 1024
            << " KiB at half time, " << metadata[1] / 1024 << " KiB at the end.\n";
  require(metadata[1] <= metadata[0] + metadata[0] / 10 + 256_KiB, "the metadata grew");
} catch (const std::exception& error) {
  std::cerr << "soak: " << error.what() << '\n';
  return 1;
}
