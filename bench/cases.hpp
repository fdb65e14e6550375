// A benchmark is named "case/subject", and its figures are its counters, named for their units.
#pragma once

#include <benchmark/benchmark.h>

#include <chrono>

#include "bench/subject.hpp"

namespace bench {

/// Registers a benchmark that reports an exception as its error.
benchmark::internal::Benchmark* add(const std::string& name, const std::string& subject,
                                    std::function<void(benchmark::State&)> measure);

/// As add, for a measurement that is made once in each repetition.
void add_once(const std::string& name, const std::string& subject,
              std::function<void(benchmark::UserCounters&)> measure);

/// As add_once, for one figure of each subject that is a pool.
void add_for_each_pool(const Subjects& subjects, const std::string& name, const std::string& unit,
                       const std::function<double(Allocator&)>& measure);

/// The number after `key` in a file such as /proc/meminfo.
double figure_in(const std::string& path, const std::string& key);

template <class Unit = std::milli, class Work>
double time_of(Work&& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, Unit>(std::chrono::steady_clock::now() - start).count();
}

void add_warm_cases(const Subjects& subjects);
void add_cold_cases(const Subjects& subjects);
void add_scaling_cases();
void add_bookkeeping_cases();
/// Throws if a file is not a trace. name_traces explains `merge_seeds`.
void add_replay_cases(const Subjects& subjects, const std::vector<std::string>& paths,
                      bool merge_seeds);

}  // namespace bench
