#include "profile/tag_table.hpp"

#include <pinledger/error.hpp>

#include "base/log.hpp"
#include "base/text.hpp"
#include "heap/slot.hpp"

namespace pinledger::profile {

static_assert(kMostTags <= 1U << heap::Stamp::kTagBits);

TagTable::TagTable() { find_or_add("untagged"); }

std::uint32_t TagTable::intern(std::string_view name, bool long_lived) {
  if (name.empty() || name.size() > kLongestName) {
    throw Error(PINLEDGER_INVALID_ARGUMENT,
                concat("a tag's name has 1 to 127 bytes, unlike ", in_quotes(name)));
  }
  std::size_t place = 0;
  Entry* entry = find(name, place);
  if (entry == nullptr) [[unlikely]] {
    const std::lock_guard lock(mutex_);
    entry = tags_.size() + 1 < kMostTags ? &find_or_add(name) : find(name, place);
  }
  if (entry == nullptr) [[unlikely]]
    return overflow_tag(name);
  if (long_lived) entry->long_lived = true;
  return entry->tag;
}

// Too many names should cost detail in the metrics, not the job.
std::uint32_t TagTable::overflow_tag(std::string_view name) {
  std::unique_lock lock(mutex_);
  const std::uint32_t tag = find_or_add("overflow").tag;
  lock.unlock();
  if (overflowed_++ == 0) {
    warn(concat("a pool has run out of tags, so ", in_quotes(name),
                " and later names share the tag 'overflow'"));
  }
  return tag;
}

TagTable::Entry* TagTable::find(std::string_view name, std::size_t& place) const noexcept {
  for (place = std::hash<std::string_view>()(name) % index_.size();;
       place = (place + 1) % index_.size()) {
    Entry* entry = index_[place].load(std::memory_order_acquire);
    if (entry == nullptr || entry->name == name) return entry;
  }
}

TagTable::Entry& TagTable::find_or_add(std::string_view name) {
  std::size_t place = 0;
  if (Entry* known = find(name, place)) return *known;
  std::string copy(name);
  Entry& entry = tags_.emplace_back();
  entry.name = std::move(copy);
  entry.tag = count_++;
  index_[place].store(&entry, std::memory_order_release);
  return entry;
}

std::string TagTable::name(std::uint32_t tag) const {
  const std::lock_guard lock(mutex_);
  return tags_.at(tag).name;
}

std::vector<TagStats> TagTable::list() const {
  const std::lock_guard lock(mutex_);
  std::vector<TagStats> tags;
  tags.reserve(tags_.size());
  for (const Entry& entry : tags_) {
    tags.push_back({.name = entry.name, .long_lived = entry.long_lived});
  }
  return tags;
}

}  // namespace pinledger::profile
