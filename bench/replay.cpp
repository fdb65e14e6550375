// A whole trace, from an empty pool.
#include <filesystem>
#include <fstream>
#include <sstream>

#include "bench/cases.hpp"
#include "bench/trace.hpp"
#include "bench/trace_names.hpp"

namespace bench {
namespace {

Trace load(const std::string& path) try {
  constexpr std::uintmax_t kLargestFile = std::uintmax_t{1} << 30U;
  if (std::filesystem::file_size(path) > kLargestFile) throw std::runtime_error("it is over 1 GiB");
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("it can't be opened");
  std::ostringstream text;
  text << file.rdbuf();
  return parse_trace(text.str());
} catch (const std::runtime_error& error) {
  throw std::runtime_error(path + ": " + error.what());
}

void replay(const Trace& trace, Allocator& allocator, benchmark::UserCounters& figures) {
  std::vector<std::optional<Block>> blocks(trace.blocks);
  figures["ms"] = time_of([&] {
    for (const Trace::Step& step : trace.steps) {
      if (step.allocates) {
        blocks[step.block] = allocator.allocate(step.bytes);
      } else {
        allocator.free(*std::exchange(blocks[step.block], std::nullopt));
      }
    }
  });
  const auto over_live = [&](std::uint64_t bytes) {
    return static_cast<double>(bytes) / static_cast<double>(trace.peak_live_bytes);
  };
  if (const auto footprint = allocator.footprint()) {
    figures["peak reserved over peak live"] = over_live(footprint->peak_reserved);
    if (footprint->pinned_in_all)
      figures["all pins over peak live"] = over_live(*footprint->pinned_in_all);
  }
  for (const auto& block : blocks) {
    if (block) allocator.free(*block);
  }
}

}  // namespace

void add_replay_cases(const Subjects& subjects, const std::vector<std::string>& paths,
                      bool merge_seeds) {
  const std::vector<std::string> names = name_traces(paths, merge_seeds);
  for (std::size_t index = 0; index < paths.size(); ++index) {
    const auto trace = std::make_shared<const Trace>(load(paths[index]));
    for (const Subject& subject : subjects) {
      if (!subject.is_pool) continue;
      add_once("trace " + names[index], subject.name,
               [=](auto& figures) { replay(*trace, *subject.make(), figures); });
    }
  }
}

}  // namespace bench
