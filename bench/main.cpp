#include <dlfcn.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "bench/cases.hpp"
#include "bench/report.hpp"

#ifdef PINLEDGER_HAVE_CUDA
#include "bench/gpu/gpu.hpp"
#endif

namespace bench {
namespace {

/// A library that exports `add_peer`, as bench/torch/peer.cpp does.
void add_peer(const std::string& path, Subjects& subjects) {
  void* library = ::dlopen(path.c_str(), RTLD_NOW);
  void* add = library != nullptr ? ::dlsym(library, "add_peer") : nullptr;
  if (add == nullptr) throw std::runtime_error(::dlerror());  // NOLINT(concurrency-mt-unsafe)
  reinterpret_cast<void (*)(Subjects&)>(add)(subjects);
}

void add_cases(const std::vector<std::string>& peers, const std::vector<std::string>& traces,
               bool merge_seeds) {
  Subjects subjects;
#ifdef PINLEDGER_HAVE_CUDA
  if (const auto gpu = open_gpu()) {
    std::cout << *gpu << ", ";
    subjects = {
        pinledger_subject("host_alloc"), pinledger_subject("auto"), pinledger_subject("huge_pages"),
        pinledger_subject("vmm"),        host_alloc_subject(),      host_pool_subject()};
  }
#endif
  const bool has_gpu = !subjects.empty();
  for (const std::string& peer : peers) add_peer(peer, subjects);
  subjects.insert(subjects.end(), {pinledger_subject("pageable"), malloc_subject()});

  add_replay_cases(subjects, traces, merge_seeds);
  if (!has_gpu) std::cout << "No GPU, so nothing is pinned. ";
  if (!traces.empty()) return;
  add_warm_cases(subjects);
  add_scaling_cases();
  add_bookkeeping_cases();
  add_cold_cases(subjects);
#ifdef PINLEDGER_HAVE_CUDA
  if (has_gpu) {
    add_ordered_cases(subjects);
    add_copy_cases(subjects);
    add_stall_cases();
  }
#endif
}

int run(int argc, char** argv) {
  CLI::App app("Measures pinledger beside its peers, in one run.");
  std::string filter = ".";
  int repetitions = 5;
  bool merge_seeds = false;
  std::vector<std::string> traces;
  std::vector<std::string> peers;
  app.add_option("TRACE", traces, "Replay these CSV files (op,id,bytes), and nothing else")
      ->check(CLI::ExistingFile);
  app.add_flag("--merge-seeds", merge_seeds, "Show NAME.1.csv, NAME.2.csv and so on as one trace");
  app.add_option("--peer", peers, "A library with a further allocator")->allow_extra_args(false);
  app.add_option("--filter", filter, "Only the benchmarks whose CASE/SUBJECT matches this regex");
  app.add_option("--repetitions", repetitions)->check(CLI::Range(1, 1000))->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  // Interleaved, so that a slow spell of the machine falls on every subject.
  std::vector<std::string> flags{argv[0], "--benchmark_filter=" + filter,
                                 "--benchmark_enable_random_interleaving=true",
                                 "--benchmark_repetitions=" + std::to_string(repetitions)};
  std::vector<char*> pointers(flags.size());
  std::transform(flags.begin(), flags.end(), pointers.begin(), [](auto& s) { return s.data(); });
  int count = static_cast<int>(pointers.size());
  benchmark::Initialize(&count, pointers.data());

  add_cases(peers, traces, merge_seeds);
  RatioReporter reporter;
  return benchmark::RunSpecifiedBenchmarks(&reporter) == 0 || reporter.saw_error() ? 1 : 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  return bench::run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "pinledger_bench: " << error.what() << '\n';
  return 1;
}
