#include "profile/profiler.hpp"

namespace pinledger::profile {

Profiler::ThreadNotes& Profiler::own_notes() {
  if (ThreadNotes* notes = threads_.peek()) return *notes;
  ThreadNotes& adopted = threads_.mine();
  adopted.tag = 0;  // they may have been another thread's
  return adopted;
}

heap::Stamp Profiler::stamp_for(std::size_t bytes, std::uint32_t tag, std::uint64_t caller) {
  ThreadNotes& thread = own_notes();
  heap::Stamp stamp{tag != 0 ? tag : thread.tag, clock_.epoch()};
  const std::uint64_t interval = thread.sampler.decide(caller, bytes, sample_every_);
  if (interval > 0) stamp.origin = stacks_.intern_caller(interval);
  return stamp;
}

void Profiler::tick() {
  const auto second = std::chrono::floor<std::chrono::seconds>(clock_.tick());
  std::chrono::seconds began = round_began_.load();
  if (second > began && round_began_.compare_exchange_strong(began, second)) end_sampling_round();
}

void Profiler::end_sampling_round() noexcept {
  // Thousands of quiet threads must not each sample all that they allocate.
  constexpr unsigned kSharedByAllThreads = 2048;
  unsigned at_work = 0;
  threads_.for_each([&](ThreadNotes& thread) { at_work += thread.sampler.was_used() ? 1U : 0U; });
  const unsigned share =
      std::clamp(kSharedByAllThreads / std::max(at_work, 1U), 1U, Sampler::kFullShare);
  threads_.for_each([&](ThreadNotes& thread) { thread.sampler.end_round(share); });
}

}  // namespace pinledger::profile
