#include "audit/survey.hpp"

namespace pinledger::audit {

std::uint64_t Process::sum_of(std::uint64_t Stats::*figure) const {
  std::uint64_t sum = 0;
  for (const FoundLedger& found : ledgers) sum += found.books.stats.*figure;
  return sum;
}

std::uint64_t Process::reserved_bytes(Backing backing) const {
  std::uint64_t sum = over_limit.reserved(backing);
  for (const FoundLedger& found : ledgers) {
    sum += found.books.pool.reserved_by_backing.at(static_cast<std::size_t>(backing));
  }
  return sum;
}

SlabSums Process::unlisted() const {
  SlabSums sums = over_limit;
  for (const FoundLedger& found : ledgers) sums.add_omitted(found.books);
  return sums;
}

std::optional<std::uint64_t> Process::untracked_bytes() const {
  if (watch) return watch->books.stats.live_bytes;
  if (outside && !outside->in_doubt) return outside->allocated + outside->unpaged;
  return std::nullopt;
}

std::optional<std::uint64_t> Process::unreleased_bytes() const {
  if (ledgers.empty() && !outside) return std::nullopt;
  const std::uint64_t known =
      sum_of(&Stats::unreleased_bytes) + over_limit.unreleased + unreleased_outside_pools;
  if (known == 0 && has_unread_ledger) return std::nullopt;
  return known;
}

std::size_t Survey::count_of(bool ProcessSample::*property) const {
  return static_cast<std::size_t>(
      std::count_if(everyone.begin(), everyone.end(), std::mem_fn(property)));
}

const Process* Survey::find(os::Pid pid) const {
  const auto found = std::partition_point(processes.begin(), processes.end(),
                                          [&](const Process& other) { return other.pid() < pid; });
  return found != processes.end() && found->pid() == pid ? &*found : nullptr;
}

}  // namespace pinledger::audit
