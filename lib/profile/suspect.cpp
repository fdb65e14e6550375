#include "profile/suspect.hpp"

#include <algorithm>

#include <pinledger/units.hpp>

namespace pinledger::profile {
namespace {

using Stage = Verdict::Stage;

/// A growth that is this large, or leaves this little time, is judged on less evidence.
constexpr std::uint64_t kLargeGrowth = 128_MiB;
constexpr Millis kUrgent = std::chrono::hours(1);

Millis shortest_growth(const Look& look) { return 3 * std::min(look.leak_age(), Millis(3333)); }

std::vector<Layer> layers_of(const Suspect::Members& members, bool are_samples) {
  std::vector<Layer> layers;
  std::uint32_t period = 0;
  for (const Cohort* cohort : members) {
    if (std::exchange(period, cohort->period) != cohort->period || layers.empty()) {
      layers.push_back({cohort->first_born, cohort->last_born});
    }
    Layer& layer = layers.back();
    layer.first = std::min(layer.first, cohort->first_born);
    layer.last = std::max(layer.last, cohort->last_born);
    layer.bytes += are_samples ? cohort->estimated_bytes : cohort->bytes;
    layer.blocks += cohort->blocks;
  }
  return layers;
}

/// In a size band, many lines' few buffers must not add up to a leak. So a block whose stack is
/// known, and was not found to grow, is weaker evidence than one that may come from anywhere.
std::uint64_t evidence_in_band(const Suspect::Members& members) {
  std::uint64_t quarters = 0;
  for (const Cohort* cohort : members)
    quarters += cohort->blocks * (cohort->origin != nullptr ? 1 : 4);
  return quarters / 4;
}

/// The key with the most bytes, and those bytes.
template <class Key>
std::pair<Key, std::uint64_t> largest_of(const std::map<Key, std::uint64_t>& bytes) {
  return *std::ranges::max_element(bytes, {}, [](const auto& entry) { return entry.second; });
}

/// Describes the members that have piled up in `growth`.
Leak describe(const Suspect::Members& members, const Growth& growth, bool are_samples,
              const Look& look) {
  // Those from its very start may be a load that came just before it.
  const auto is_inside = [&](const Cohort* cohort) {
    return cohort->first_born <= growth.until &&
           (cohort->first_born > growth.began ||
            (growth.includes_start && cohort->first_born == growth.began));
  };
  const bool has_inside = std::ranges::any_of(members, is_inside);
  std::map<std::uint32_t, std::uint64_t> by_tag;
  std::map<std::shared_ptr<const Stack>, std::uint64_t> by_stack;
  double bytes = 0;
  double blocks = 0;
  double variance = 0;
  Millis oldest = growth.until;
  for (const Cohort* cohort : members) {
    if (has_inside && !is_inside(cohort)) continue;
    const std::uint64_t own = are_samples ? cohort->estimated_bytes : cohort->bytes;
    by_tag[cohort->tag] += own;
    if (cohort->origin != nullptr) by_stack[cohort->origin->stack] += cohort->estimated_bytes;
    bytes += static_cast<double>(own);
    blocks += are_samples ? cohort->estimated_blocks : static_cast<double>(cohort->blocks);
    variance += are_samples ? cohort->variance : 0;
    oldest = std::min(oldest, cohort->first_born);
  }
  const double share = static_cast<double>(growth.bytes) / bytes;
  const auto [tag, in_tag] = largest_of(by_tag);
  const Millis grace = (growth.until - growth.began) / 3 + look.birth_resolution();
  return {{.is_backlog = oldest > growth.began + grace ? std::uint8_t{1} : std::uint8_t{0},
           .generations = static_cast<std::uint8_t>(growth.generations),
           .tags = static_cast<std::uint32_t>(by_tag.size()),
           .bytes_in_main_tag = static_cast<std::uint64_t>(share * static_cast<double>(in_tag)),
           .bytes_per_hour = static_cast<std::uint64_t>(3600 * growth.bytes_per_second),
           .began_unix_ms = look.unix_ms_of(growth.began),
           .last_held_unix_ms = look.unix_ms_of(look.now())},
          {.tag = tag,
           .live_bytes = growth.bytes,
           .live_blocks = static_cast<std::uint64_t>(std::max(std::round(share * blocks), 1.0)),
           .stack = by_stack.empty() ? std::make_shared<Stack>() : largest_of(by_stack).first,
           .error_bytes = error_of(variance * share)}};
}

/// The wait follows the evidence and the time that is left.
bool has_waited_enough(const Growth& growth, Millis time_left, Millis leak_age) {
  if (leak_age == kNever) return false;
  const Millis by_size = growth.bytes >= kLargeGrowth ? leak_age / 40 : leak_age;
  return growth.duration() >= std::min(by_size, time_left / 40);
}

}  // namespace

bool Suspect::is_convincing(const Growth& growth, std::uint64_t blocks, Look& look) const {
  const std::uint64_t generations = std::min<std::uint64_t>(growth.generations, blocks);
  if (generations < kFewestGenerations) return false;
  const bool is_urgent = look.time_left_at(growth.bytes_per_second) <= kUrgent;
  if (growth.is_fading && !is_urgent) return false;
  if (growth.is_slowing && !growth_) return false;
  if (growth.is_doubtful)
    return generations >= 12 && growth.duration() >= 3 * shortest_growth(look);
  if (growth_) return true;
  if (is_urgent || growth.bytes >= kLargeGrowth) return generations >= (growth.is_regular ? 5 : 7);
  return generations >= (growth.is_regular ? 7 : 10);
}

/// More traffic raises a total too, but only a leak or a backlog makes the blocks ever older.
bool Suspect::is_ageing(Kind kind, Millis oldest, const Growth& growth, const Look& look) const {
  const Millis longest = pile_.longest_life();
  if (oldest > 2 * longest) return true;
  // A band's members change with the sampling, so their ages show no trend.
  if (kind != Kind::stack) return false;
  const auto has_risen = [&](Millis from, Millis to) {
    return to > (growth_ ? 12 : 13) * from / 10;
  };
  const Millis middle = look.now() - growth.duration() / 2;
  const std::span floor = pile_.floor();
  const auto later = std::ranges::upper_bound(floor.subspan(1), middle, {}, &Layer::first);
  // The mean is steady, but the oldest blocks show sooner that they have begun to expire.
  return has_risen((later - 1)->mean_age, pile_.mean_age()) &&
         (oldest > longest || pile_.last_old_death() <= growth.began ||
          has_risen(pile_.longest_life_at(middle), longest));
}

std::optional<Growth> Suspect::search(Kind kind, std::uint64_t blocks, std::uint64_t error_bytes,
                                      Look& look) const {
  if (blocks < kFewestGenerations) return std::nullopt;
  const auto convincing = [&](const Growth& growth) { return is_convincing(growth, blocks, look); };
  GrowthSearch search{.pile = pile_,
                      .layers = pile_.survivors(),
                      .now = look.now(),
                      .resolution = look.birth_resolution(),
                      .usual_life = pile_.longest_life(),
                      .shortest = shortest_growth(look),
                      .is_standing = growth_.has_value()};
  // While nothing is freed the two views are the same, so the one with the finer times will do.
  if (pile_.longest_life().count() > 0 || look.epoch_length() < kLookInterval) {
    if (auto growth = find_growth(search, convincing)) return growth;
  }

  // Looks that keep catching a fast cycle a little later would see a rise, but no old block.
  const Millis oldest = look.now() - pile_.survivors().front().first - look.epoch_length();
  const bool has_old_block = oldest >= std::min(look.leak_age(), 3 * kLookInterval);
  search.layers = pile_.floor();
  search.resolution = kLookInterval;
  const std::span falls = pile_.falls();
  for (std::size_t index = 0; index <= falls.size(); ++index) {
    search.usual_life = index < falls.size() ? falls[index].after : Millis(0);
    const auto growth = find_growth(search, [&](const Growth& candidate) {
      if (!has_old_block && oldest < candidate.duration() / 2) return false;
      if (!is_ageing(kind, oldest, candidate, look)) return false;
      // A total that wanders must be far beyond its usual swings, in size or in time.
      const std::uint64_t drop = std::max(pile_.deepest_drop(), error_bytes / 2);
      const bool is_far_longer = index == 0 && candidate.duration() >= 12 * search.usual_life &&
                                 candidate.bytes >= 2 * error_bytes;
      const bool is_last_call =
          candidate.bytes > drop + drop / 4 &&
          look.time_left_at(candidate.bytes_per_second) < candidate.duration();
      return (candidate.bytes / 4 >= drop || is_far_longer || is_last_call) &&
             convincing(candidate);
    });
    if (growth || index == falls.size()) return growth;
    search.layers = {std::ranges::upper_bound(search.layers, falls[index].when, {}, &Layer::first),
                     search.layers.end()};
  }
  return std::nullopt;
}

void Suspect::withdraw(Kind kind) {
  if (!leak_) return;
  const bool is_empty = pile_.bytes() < leak_->site.live_bytes / 2;
  // What is freed and then grows again was an epoch.
  const bool has_come_again = was_emptied_ && !is_empty;
  if (leak_->verdict.stage == Stage::growing || kind == Kind::explained_band || has_come_again) {
    leak_.reset();
    return;
  }
  leak_->verdict.stage = Stage::over;
  was_emptied_ = is_empty;
}

void Suspect::observe(const Members& members, Kind kind, Look& look) {
  const bool are_samples = kind == Kind::stack;
  pile_.observe(layers_of(members, are_samples), look.now());
  const std::uint64_t blocks = are_samples ? pile_.blocks() : evidence_in_band(members);
  double variance = 0;
  for (const Cohort* cohort : members) variance += are_samples ? cohort->variance : 0;
  const auto growth =
      kind != Kind::explained_band ? search(kind, blocks, error_of(variance), look) : std::nullopt;
  if (!growth) {
    growth_.reset();
    return withdraw(kind);
  }
  Leak leak = describe(members, *growth, are_samples, look);
  leak.verdict.usual_life_ms = static_cast<std::uint64_t>(pile_.longest_life().count());
  if (growth_) leak.verdict.stage = leak_->verdict.stage;
  leak_ = std::move(leak);
  growth_ = growth;
  was_emptied_ = false;
}

const Leak& Suspect::pass_verdict(double pool_bytes_per_second, Look& look) {
  Verdict& verdict = leak_.value().verdict;
  if (!growth_) return *leak_;
  const Millis left = look.time_left_at(pool_bytes_per_second);
  if (has_waited_enough(*growth_, left, look.leak_age())) verdict.stage = Stage::leaking;
  if (const auto& room = look.room()) {
    verdict.limit = room->limit;
    verdict.room_bytes = room->bytes;
  }
  if (left != Millis::max()) verdict.seconds_left = static_cast<std::uint64_t>(left.count() / 1000);
  return *leak_;
}

}  // namespace pinledger::profile
