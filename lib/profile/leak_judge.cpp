#include "profile/leak_judge.hpp"

#include <algorithm>

namespace pinledger::profile {
namespace {

/// Stacks without live blocks are remembered, since an epoch may come again, but not past this.
constexpr std::size_t kMostStacks = 32768;
constexpr std::uint64_t kSamplesToKnowAStack = 24;

}  // namespace

std::uint64_t LeakJudge::observe_stacks(std::span<const Cohort> cohorts, Look& look) {
  std::unordered_map<std::uint64_t, Suspect::Members> members;
  for (const Cohort& cohort : cohorts) {
    if (cohort.origin == nullptr) continue;
    const auto [entry, is_new] = members.try_emplace(cohort.origin->stack_id);
    entry->second.push_back(&cohort);
    if (is_new) stacks_.try_emplace(entry->first);
  }
  if (stacks_.size() > kMostStacks) {
    std::erase_if(stacks_, [&](const auto& entry) {
      return !members.contains(entry.first) && !entry.second.suspect.leak();
    });
  }
  std::uint64_t explained = 0;
  for (auto& [id, record] : stacks_) {
    const auto found = members.find(id);
    const Suspect::Members own =
        found != members.end() ? std::move(found->second) : Suspect::Members();
    record.suspect.observe(own, Suspect::Kind::stack, look);
    record.is_well_known = record.is_well_known || record.suspect.blocks() >= kSamplesToKnowAStack;
    for (const Cohort* cohort : own) {
      if (record.suspect.growth()) explained |= std::uint64_t{1} << cohort->size_band;
      record.has_repeated = record.has_repeated || cohort->origin->interval > 1 ||
                            cohort->last_born - own.front()->first_born > look.birth_resolution();
    }
  }
  return explained;
}

void LeakJudge::observe_size_bands(std::span<const Cohort> cohorts, std::uint64_t explained,
                                   Look& look) {
  std::map<unsigned, Suspect::Members> members;
  for (const Cohort& cohort : cohorts) {
    if (cohort.origin != nullptr && cohort.origin->interval == 1) {
      // Buffers that many lines each make once would add up to the shape of a leak. And a stack
      // that is judged well by itself would only add its noise.
      const StackRecord& stack = stacks_.at(cohort.origin->stack_id);
      if (!stack.has_repeated || stack.is_well_known) continue;
    }
    members[cohort.size_band].push_back(&cohort);
    size_bands_.try_emplace(cohort.size_band);
  }
  for (auto& [band, suspect] : size_bands_) {
    const bool is_explained = (explained >> band & 1U) != 0;
    suspect.observe(members[band],
                    is_explained ? Suspect::Kind::explained_band : Suspect::Kind::size_band, look);
  }
}

void LeakJudge::pass_verdicts(Look& look) {
  std::vector<Suspect*> suspects;
  double bytes_per_second = 0;
  const auto consider = [&](Suspect& suspect) {
    if (suspect.leak()) suspects.push_back(&suspect);
    if (const auto& growth = suspect.growth()) bytes_per_second += growth->bytes_per_second;
  };
  for (auto& [id, record] : stacks_) consider(record.suspect);
  for (auto& [band, suspect] : size_bands_) consider(suspect);

  std::vector<Leak> leaks;
  leaks.reserve(suspects.size());
  for (Suspect* suspect : suspects) leaks.push_back(suspect->pass_verdict(bytes_per_second, look));
  const auto rank = [](const Leak& leak) {
    using enum Verdict::Stage;
    return std::tuple(leak.verdict.stage != leaking, leak.verdict.stage != growing,
                      UINT64_MAX - leak.site.live_bytes);
  };
  std::ranges::sort(leaks, {}, rank);
  leaks_ = std::move(leaks);
}

void LeakJudge::observe(std::span<const Cohort> cohorts, Millis now, std::uint64_t unix_ms,
                        const Look::ReadRoom& read_room) {
  Look look(now, unix_ms, leak_age_, epoch_length_, read_room);
  const std::uint64_t explained = observe_stacks(cohorts, look);
  observe_size_bands(cohorts, explained, look);
  pass_verdicts(look);
}

}  // namespace pinledger::profile
