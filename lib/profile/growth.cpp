#include "profile/growth.hpp"

#include <algorithm>
#include <utility>

namespace pinledger::profile {
namespace {

double in_seconds(Millis time) { return std::chrono::duration<double>(time).count(); }

/// Of the times after `from`, up to `to`. A layer's bytes are taken to have come evenly.
double bytes_between(std::span<const Layer> layers, Millis from, Millis to) {
  double bytes = 0;
  for (const Layer& layer : layers) {
    if (layer.last <= from || layer.first > to) continue;
    const Millis inside = std::min(layer.last, to) - std::max(layer.first, from);
    const Millis length = layer.last - layer.first;
    bytes += static_cast<double>(layer.bytes) *
             (length.count() > 0 ? in_seconds(inside) / in_seconds(length) : 1);
  }
  return bytes;
}

struct Rhythm {
  unsigned generations = 1;
  Millis longest_pause{};
};

Rhythm rhythm_of(std::span<const Layer> layers) {
  const Millis spacing = (layers.back().last - layers.front().first) / 24;
  Rhythm rhythm;
  Millis generation = layers.front().first;
  Millis previous = generation;
  for (const Layer& layer : layers) {
    const Millis pause = layer.first - std::exchange(previous, layer.last);
    rhythm.longest_pause = std::max(rhythm.longest_pause, pause);
    for (const Millis time : {layer.first, layer.last}) {
      if (time - generation <= spacing) continue;
      generation = time;
      ++rhythm.generations;
    }
  }
  return rhythm;
}

/// How many seconds the layers have fallen behind a steady pace. Getting ahead earns nothing, so a
/// pause of a minute is a lag of a minute whatever came before it.
struct Lag {
  double at_end = 0;
  double worst = 0;
};

Lag lag_behind(double bytes_per_second, std::span<const Layer> layers, Millis from, Millis to) {
  Lag lag;
  Millis reached = from;
  for (const Layer& layer : layers) {
    if (layer.last <= from) continue;
    if (layer.first > to) break;
    lag.at_end += in_seconds(std::max(layer.first, from) - reached);
    lag.worst = std::max(lag.worst, lag.at_end);
    reached = std::min(layer.last, to);
    const double made_up = bytes_between({&layer, 1}, from, to) / bytes_per_second;
    lag.at_end =
        std::max(lag.at_end + in_seconds(reached - std::max(layer.first, from)) - made_up, 0.0);
  }
  lag.at_end += in_seconds(to - reached);
  lag.worst = std::max(lag.worst, lag.at_end);
  return lag;
}

/// Whether it now lags far more than it ever did in its first two thirds. So a dense growth is over
/// at once, and one in rare steps only after it has missed some.
bool has_levelled_off(const GrowthSearch& search, std::span<const Layer> stretch, Millis margin,
                      bool is_doubtful) {
  const Millis began = stretch.front().first;
  const Millis length = stretch.back().last - began;
  const Millis early = began + 2 * length / 3;
  const double share = is_doubtful ? 0.7 : search.is_standing ? 0.3 : 0.5;
  const double least_pace =
      share * bytes_between(stretch, began, early) / in_seconds(early - began);
  if (least_pace <= 0) return true;
  const double blur = in_seconds(search.resolution);
  // Merged layers hide short pauses, and few blocks may just have come without one so far.
  const double unseen =
      in_seconds(length) * std::max(1.0 / 32, 6 / static_cast<double>(search.pile.blocks()));
  const double usual = 2 * (lag_behind(least_pace, stretch, began, early).worst - blur);
  const double patience = std::min(std::max(usual, unseen), in_seconds(length) / 2);
  if (lag_behind(least_pace, stretch, began, search.now - margin).at_end > patience + 1.5 * blur) {
    return true;
  }
  // The total shows an end sooner, since it need not wait for blocks to pass the margin.
  const double noise =
      is_doubtful ? 0 : static_cast<double>(search.pile.deepest_drop()) / least_pace;
  return lag_behind(least_pace, search.pile.floor(), began, search.now).at_end >
         patience + noise + 1.5 * in_seconds(kLookInterval);
}

/// `stretch` is the end of those layers that are older than `margin`.
std::optional<Growth> measure(const GrowthSearch& search, std::span<const Layer> stretch,
                              Millis margin) {
  const Millis began = stretch.front().first;
  const Millis until = stretch.back().last;
  const Millis length = until - began;
  const Rhythm rhythm = rhythm_of(stretch);
  const bool is_doubtful = search.pile.longest_life() > std::max(margin, length / 8);
  if (rhythm.generations < kFewestGenerations ||
      rhythm.longest_pause > length / 3 + search.resolution ||
      has_levelled_off(search, stretch, margin, is_doubtful)) {
    return std::nullopt;
  }
  // What came at the very start counts only if it is like the rest, and so no load at start-up.
  const Layer& first = stretch.front();
  const double rest = bytes_between(stretch, first.last, until);
  const bool first_counts = static_cast<double>(first.bytes) <= 4 * rest / (rhythm.generations - 1);
  if (!first_counts && first.last > began) return std::nullopt;  // it has merged with what followed
  const double grown = bytes_between(stretch, began, until);
  const Millis even_pause = length / (rhythm.generations - 1);
  // From the end of a layer, so that steps which are far apart give their true pace.
  const Millis middle =
      std::ranges::lower_bound(stretch, began + length / 3, {}, &Layer::last)->last;
  const Millis lately = middle < until ? middle : began;
  return Growth{
      .began = began,
      .until = until,
      .margin = margin,
      .bytes = static_cast<std::uint64_t>(rest) + (first_counts ? first.bytes : 0),
      .bytes_per_second = bytes_between(stretch, lately, until) / in_seconds(until - lately),
      .generations = rhythm.generations,
      .is_regular = rhythm.longest_pause <= 5 * even_pause / 4 + search.resolution,
      .is_doubtful = is_doubtful,
      .is_fading = bytes_between(search.layers, began - length, began - length / 2) > grown / 4,
      .is_slowing = bytes_between(stretch, began + length / 2, until) < grown * 3 / 8,
      .includes_start = first_counts};
}

}  // namespace

std::optional<Growth> find_growth(const GrowthSearch& search,
                                  const std::function<bool(const Growth&)>& convincing) {
  const Millis margin = 5 * search.usual_life / 4;
  const auto young = std::ranges::partition_point(
      search.layers, [&](const Layer& layer) { return layer.first <= search.now - margin; });
  const Millis shortest = std::max({search.shortest, 2 * search.usual_life, Millis(3)});
  Millis last_tried = Millis::max();
  for (std::span stretch(search.layers.begin(), young); !stretch.empty();
       stretch = stretch.subspan(1)) {
    const Millis length = stretch.back().last - stretch.front().first;
    if (length < shortest || search.now - margin - stretch.back().last > 2 * length) break;
    // Stretches of nearly the same length mostly give the same answer.
    if (length > last_tried - last_tried / 16) continue;
    last_tried = length;
    if (auto growth = measure(search, stretch, margin); growth && convincing(*growth))
      return growth;
  }
  return std::nullopt;
}

}  // namespace pinledger::profile
