#include "verdicts/habits.hpp"

#include <deque>
#include <list>
#include <queue>

namespace pinledger::test {
namespace {

using Block = SimulatedPool::Block;

std::uint64_t arrivals(const Flow& flow, SimulatedPool& pool, double now, double step) {
  if (now < flow.from || now >= flow.until) return 0;
  if (flow.period > 0 && std::fmod(now, flow.period) >= flow.active_share * flow.period) return 0;
  if (!flow.is_even)
    return std::poisson_distribution<std::uint64_t>(flow.per_second * step)(pool.random());
  const auto due = [&](double time) {
    return std::ceil((time - flow.from) * flow.per_second - 1e-6);
  };
  return static_cast<std::uint64_t>(due(now + step) - due(now));
}

Block allocate(const Flow& flow, SimulatedPool& pool) {
  const auto any_of = [&](unsigned count) {
    return count > 1 ? static_cast<unsigned>(pool.random()() % count) : 0;
  };
  const double factor =
      flow.size_spread > 0 ? std::lognormal_distribution(0.0, flow.size_spread)(pool.random()) : 1;
  return pool.allocate(
      {flow.line, any_of(flow.stacks), any_of(flow.tags)},
      static_cast<std::size_t>(std::ceil(factor * static_cast<double>(flow.bytes))));
}

}  // namespace

Habit living(Flow flow, Fate fate) {
  using Death = std::pair<double, Block>;
  return [flow, fate = std::move(fate),
          deaths = std::priority_queue<Death, std::vector<Death>, std::greater<>>()](
             SimulatedPool& pool, double now, double step) mutable {
    for (; !deaths.empty() && deaths.top().first <= now; deaths.pop())
      pool.free(deaths.top().second);
    for (auto left = arrivals(flow, pool, now, step); left > 0; --left) {
      const Block block = allocate(flow, pool);
      const double death = fate(pool, now);
      if (death <= now) {
        pool.free(block);
      } else if (death < kForever) {
        deaths.emplace(death, block);
      }
    }
  };
}

Habit keeping(Flow flow) {
  return living(flow, [](SimulatedPool& /*pool*/, double /*now*/) { return kForever; });
}

Habit in_epochs(Flow flow, double length, double variation, double kept_share) {
  return living(flow, [=, end = length](SimulatedPool& pool, double now) mutable {
    while (end <= now) end += length * std::pow(variation, 2 * pool.chance() - 1);
    return pool.chance() < kept_share ? kForever : end;
  });
}

Habit queueing(Flow flow, std::function<double(SimulatedPool&, double)> length) {
  return [flow, length = std::move(length), queue = std::deque<Block>()](
             SimulatedPool& pool, double now, double step) mutable {
    for (auto left = arrivals(flow, pool, now, step); left > 0; --left) {
      queue.push_back(allocate(flow, pool));
    }
    const double allowed = std::max(length(pool, now), 0.0);
    for (; static_cast<double>(queue.size()) > allowed; queue.pop_front()) pool.free(queue.front());
  };
}

Habit caching(Flow flow, std::size_t capacity, std::size_t keys, double skew, Eviction eviction) {
  struct Cache {
    std::discrete_distribution<std::size_t> popularity;
    std::list<std::pair<std::size_t, Block>> entries;  // the last used comes last
    std::map<std::size_t, decltype(entries)::iterator> by_key;
  };
  const auto cache = std::make_shared<Cache>();
  cache->popularity = {keys, 0.5, static_cast<double>(keys) + 0.5,
                       [=](double rank) { return std::pow(rank, -skew); }};
  return [=](SimulatedPool& pool, double now, double step) {
    auto& [popularity, entries, by_key] = *cache;
    for (auto left = arrivals(flow, pool, now, step); left > 0; --left) {
      const std::size_t key = popularity(pool.random());
      if (const auto hit = by_key.find(key); hit != by_key.end()) {
        entries.splice(entries.end(), entries, hit->second);
        continue;
      }
      if (entries.size() == capacity) {
        const std::size_t place = eviction == Eviction::at_random ? pool.random()() % capacity : 0;
        const auto victim = std::next(entries.begin(), static_cast<std::ptrdiff_t>(place));
        pool.free(victim->second);
        by_key.erase(victim->first);
        entries.erase(victim);
      }
      by_key[key] = entries.emplace(entries.end(), key, allocate(flow, pool));
    }
  };
}

}  // namespace pinledger::test
