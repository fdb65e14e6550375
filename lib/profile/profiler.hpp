#pragma once

#include "base/per_thread.hpp"
#include "profile/age_clock.hpp"
#include "profile/sampler.hpp"
#include "profile/stack_table.hpp"
#include "profile/tag_table.hpp"

namespace pinledger::profile {

/// Gives each of a pool's blocks its stamp: a tag, the time, and now and then the caller's stack.
/// Thread-safe.
class Profiler {
 public:
  struct alignas(128) ThreadNotes {
    Sampler sampler;
    std::uint32_t tag = 0;  ///< for blocks that are given none
  };

  Profiler(const Options& options, const os::System& system)
      : sample_every_(options.sample_every), clock_(options.leak_age, system) {}

  /// For the warm path, which makes the stamp itself. Null before this thread's first stamp_for.
  [[nodiscard]] ThreadNotes* known_thread() const noexcept { return threads_.peek(); }

  // `tag` is one of tags(). Both throw std::bad_alloc.

  /// `caller` is from caller_key().
  heap::Stamp stamp_for(std::size_t bytes, std::uint32_t tag, std::uint64_t caller);
  /// Returns the thread's previous tag.
  std::uint32_t set_thread_tag(std::uint32_t tag) { return std::exchange(own_notes().tag, tag); }

  /// Moves the clock on, and ends a round of sampling each second. Call it at least once in each of
  /// the clock's tick periods.
  void tick();

  [[nodiscard]] TagTable& tags() noexcept { return tags_; }
  [[nodiscard]] AgeClock& clock() noexcept { return clock_; }
  [[nodiscard]] StackTable& stacks() noexcept { return stacks_; }

 private:
  ThreadNotes& own_notes();
  void end_sampling_round() noexcept;

  PerThread<ThreadNotes> threads_;
  std::size_t sample_every_;
  alignas(64) TagTable tags_;
  alignas(64) AgeClock clock_;
  alignas(64) StackTable stacks_;
  std::atomic<std::chrono::seconds> round_began_{std::chrono::seconds::zero()};
};

}  // namespace pinledger::profile
