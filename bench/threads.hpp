#pragma once

#include <barrier>
#include <future>
#include <vector>

#include "bench/cases.hpp"

namespace bench {

/// The sum of `work(index, barrier)` over that many threads.
template <class Work>
double sum_over_threads(int threads, Work work) {
  std::barrier together(threads);
  const auto guarded = [&](int index) {
    try {
      return work(index, together);
    } catch (...) {
      together.arrive_and_drop();
      throw;
    }
  };
  std::vector<std::future<double>> results;
  results.reserve(static_cast<std::size_t>(threads));
  for (int index = 0; index < threads; ++index)
    results.push_back(std::async(std::launch::async, guarded, index));
  double sum = 0;
  for (auto& result : results) sum += result.get();
  return sum;
}

/// The nanoseconds that one step takes one thread while `threads` run at once. Each thread gets its
/// step from `make_step(index)`, and warms up with it first. The figure is the time over the steps
/// of the average thread, so a lock that starves some threads neither helps nor hurts.
template <class MakeStep>
double nanoseconds_per_step(int threads, MakeStep make_step) {
  constexpr std::chrono::milliseconds kWarmUp{40};
  constexpr std::chrono::milliseconds kRun{80};
  constexpr int kStepsPerLook = 128;
  return threads / sum_over_threads(threads, [&](int index, auto& together) {
           auto step = make_step(index);
           double steps_per_nanosecond = 0;
           // A thread may spend a whole round in one pin.
           for (const auto length : {kWarmUp, kWarmUp, kRun}) {
             together.arrive_and_wait();
             const auto start = std::chrono::steady_clock::now();
             std::chrono::nanoseconds passed{};
             double steps = 0;
             for (; passed < length; steps += kStepsPerLook) {
               for (int i = 0; i < kStepsPerLook; ++i) step();
               passed = std::chrono::steady_clock::now() - start;
             }
             steps_per_nanosecond = steps / static_cast<double>(passed.count());
           }
           together.arrive_and_wait();
           return steps_per_nanosecond;
         });
}

inline std::string with_threads(const std::string& name, int threads) {
  return name + ", " + std::to_string(threads) + (threads == 1 ? " thread" : " threads");
}

}  // namespace bench
