#include "profile/profiler.hpp"

namespace pinledger::profile {

Profiler::ThreadNotes& Profiler::own_notes() {
  if (ThreadNotes* notes = threads_.peek()) return *notes;
  ThreadNotes& adopted = threads_.mine();
  adopted.tag = 0;  // they may have been another thread's
  return adopted;
}

heap::Stamp Profiler::stamp_for(std::size_t bytes, std::uint32_t tag) {
  ThreadNotes& thread = own_notes();
  heap::Stamp stamp{tag != 0 ? tag : thread.tag, clock_.epoch()};
  const std::uint64_t interval = thread.sampler.decide(bytes, sample_every_);
  if (interval > 0) stamp.origin = stacks_.intern_caller(interval);
  return stamp;
}

void Profiler::relax_samplers() noexcept {
  threads_.for_each([](ThreadNotes& thread) { thread.sampler.relax(); });
}

}  // namespace pinledger::profile
