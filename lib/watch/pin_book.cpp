#include "watch/pin_book.hpp"

#include <set>

#include "os/memory.hpp"

namespace pinledger::watch {

using ledger::WatchTag;

void PinBook::count(const Pin& pin) {
  Sum& sum = sums_[{pin.tag, pin.stack}];
  sum.bytes += pin.range.bytes;
  ++sum.calls;
  ++revision_;
}

void PinBook::uncount(const Pin& pin) {
  const auto sum = sums_.find({pin.tag, pin.stack});
  sum->second.bytes -= pin.range.bytes;
  if (--sum->second.calls == 0) sums_.erase(sum);
  ++revision_;
}

void PinBook::add(Pin pin) {
  take(pin.range.begin);
  count(pin);
  pins_.emplace(pin.range.begin, std::move(pin));
}

std::optional<PinBook::Pin> PinBook::take(Address begin) {
  const auto entry = pins_.extract(begin);
  if (!entry) return std::nullopt;
  check(entry.mapped());
  uncount(entry.mapped());
  return entry.mapped();
}

void PinBook::note_free(const Pin& pin, const void* context, const Stack& stack) {
  ++revision_;
  if (pin.tag == WatchTag::unmapped_while_registered) {
    count({WatchTag::unregistered_after_unmap, pin.range, context, pin.stack});
  }
  if (context != nullptr && pin.context != nullptr && context != pin.context) {
    count({WatchTag::freed_under_other_context, pin.range, context, stack});
  }
}

void PinBook::end_context(const void* context) {
  for (auto next = pins_.begin(); next != pins_.end();) {
    const auto entry = next++;
    if (entry->second.context != context) continue;
    Pin pin = take(entry->first).value();
    const bool unmapped = pin.tag == WatchTag::unmapped_while_registered;
    pin.tag = unmapped ? WatchTag::unregistered_after_unmap : WatchTag::lost_with_context;
    count(pin);
  }
}

// Pinned pages are always in memory. So one that is not has been unmapped or dropped, even if
// something new is mapped at its address.
void PinBook::check(Pin& pin) {
  if (pin.tag != WatchTag::registered) return;
  const Range range = pin.range;
  for (const Address byte : {range.begin, range.begin + range.bytes / 2, range.end() - 1}) {
    if (os::bytes_in_memory(os::whole_pages({byte, 1})) > 0) continue;
    uncount(pin);
    pin.tag = WatchTag::unmapped_while_registered;
    count(pin);
    return;
  }
}

void PinBook::check_registrations() {
  for (auto& [begin, pin] : pins_) check(pin);
}

void PinBook::create(std::uint64_t handle, const Pin& pin) {
  count(pin);
  handles_.emplace(handle, std::make_shared<Pin>(pin));
}

void PinBook::drop(const std::shared_ptr<Pin>& reference) {
  if (reference.use_count() == 1) uncount(*reference);
}

void PinBook::retain(std::uint64_t handle) {
  if (const auto known = handles_.find(handle); known != handles_.end()) handles_.insert(*known);
}

void PinBook::release(std::uint64_t handle) {
  if (const auto entry = handles_.extract(handle)) drop(entry.mapped());
}

void PinBook::map(Address begin, std::uint64_t handle) {
  if (const auto known = handles_.find(handle); known != handles_.end()) {
    mappings_.emplace(begin, known->second);
  }
}

void PinBook::unmap(Range range) {
  for (auto entry = mappings_.lower_bound(range.begin);
       entry != mappings_.end() && range.contains(entry->first); entry = mappings_.erase(entry)) {
    drop(entry->second);
  }
}

std::vector<PinBook::Pin> PinBook::live_pins() const {
  std::set<const Pin*> virtual_memory;
  for (const auto& [handle, pin] : handles_) virtual_memory.insert(pin.get());
  for (const auto& [begin, pin] : mappings_) virtual_memory.insert(pin.get());
  std::vector<Pin> live;
  live.reserve(pins_.size() + virtual_memory.size());
  for (const auto& [begin, pin] : pins_) live.push_back(pin);
  for (const Pin* pin : virtual_memory) live.push_back(*pin);
  return live;
}

ledger::Books PinBook::books(std::vector<profile::Site> more_sites) const {
  ledger::Books books;
  books.pool.watched = 1;
  books.pool.sample_every = 1;
  for (const char* name : ledger::kWatchTagNames)
    books.tags.push_back({.name = ledger::Name(name)});
  books.sites = std::move(more_sites);
  for (const auto& [key, sum] : sums_) {
    books.sites.push_back(
        {static_cast<std::uint32_t>(key.first), sum.bytes, 0, sum.calls, key.second});
  }
  for (const profile::Site& site : books.sites) {
    books.tags[site.tag].live_bytes += site.live_bytes;
    books.tags[site.tag].live_blocks += site.live_blocks;
    if (!ledger::is_pinned_now(static_cast<WatchTag>(site.tag))) continue;
    books.stats.live_bytes += site.live_bytes;
    books.stats.live_blocks += site.live_blocks;
  }
  books.stats.reserved_bytes = books.stats.live_bytes;
  profile::sort_largest_first(books.sites);
  return books;
}

}  // namespace pinledger::watch
