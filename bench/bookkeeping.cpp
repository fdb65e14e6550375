// What the books cost: for many pinned ranges, for many pools, and for the CUDA header's tags.
#include <unistd.h>

#include <ctime>
#include <list>
#include <pinledger/drop_in_pool.hpp>
#include <pinledger/pinledger.hpp>
#include <thread>

#include "bench/threads.hpp"

namespace bench {
namespace {

void pin_many_ranges(std::size_t count, benchmark::UserCounters& figures) {
  const auto page = static_cast<std::size_t>(::getpagesize());
  std::vector<char> memory(2 * page * count);  // every second page, so that no two ranges share one
  pinledger::Pool pool = pinledger::Pool::from_string("fallback=pageable");
  pool.allocate(1).release();
  std::vector<pinledger::PinnedRange> ranges(count);
  const double pinning = time_of<std::micro>([&] {
    for (std::size_t i = 0; i < count; ++i) ranges[i] = pool.pin(&memory[2 * page * i], 1);
  });
  figures["us a pin"] = pinning / static_cast<double>(count);
  figures["us an unpin"] =
      time_of<std::micro>([&] { ranges.clear(); }) / static_cast<double>(count);
}

void keep_many_pools(std::size_t count, benchmark::UserCounters& figures) {
  const std::clock_t start = std::clock();
  {
    std::list<pinledger::Pool> pools;
    while (pools.size() < count) {
      pools.emplace_back(pinledger::Options{.backing = pinledger::Backing::pageable});
    }
    std::this_thread::sleep_for(std::chrono::seconds(3));
  }
  figures["us of CPU for each, to start, idle for 3 s and end"] =
      1e6 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / static_cast<double>(count);
}

double nanoseconds_through_cuda_header(int threads) {
  return nanoseconds_per_step(threads, [](int /*index*/) {
    return [] {
      void* block = nullptr;
      if (pinledger_drop_in_alloc(4096, __FILE__, __LINE__, &block) != PINLEDGER_OK ||
          pinledger_drop_in_free(block) != PINLEDGER_OK) {
        throw std::runtime_error(pinledger_last_error());
      }
    };
  });
}

}  // namespace

void add_bookkeeping_cases() {
  for (const std::size_t count : {1000U, 10'000U}) {
    add_once("many pinned ranges", std::to_string(count),
             [=](auto& figures) { pin_many_ranges(count, figures); });
  }
  for (const std::size_t count : {50U, 500U}) {
    add_once("many pools", std::to_string(count),
             [=](auto& figures) { keep_many_pools(count, figures); });
  }
  pinledger::configure_drop_in_pool("fallback=pageable");
  for (const int threads : {1, 16}) {
    add_once("CUDA header", with_threads("4 KiB", threads), [=](auto& figures) {
      pinledger::drop_in_pool().reserve(std::size_t{256} << 20U, 4096);
      figures["ns a pair"] = nanoseconds_through_cuda_header(threads);
    });
  }
}

}  // namespace bench
