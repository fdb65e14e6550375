#include "profile/tag_table.hpp"

#include <pinledger/error.hpp>

#include "base/cleanup.hpp"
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
  std::unique_lock lock(mutex_);
  if (by_name_.contains(name) || tags_.size() + 1 < kMostTags) {
    const std::uint32_t tag = find_or_add(name);
    tags_[tag].long_lived |= long_lived;
    return tag;
  }
  // Too many names should cost detail in the metrics, not the job.
  const std::uint32_t tag = find_or_add("overflow");
  lock.unlock();
  if (overflowed_++ == 0) {
    warn(concat("a pool has run out of tags, so ", in_quotes(name),
                " and later names share the tag 'overflow'"));
  }
  return tag;
}

std::uint32_t TagTable::find_or_add(std::string_view name) {
  if (const auto known = by_name_.find(name); known != by_name_.end()) return known->second;
  const auto tag = static_cast<std::uint32_t>(tags_.size());
  tags_.push_back({.name = std::string(name)});
  Cleanup undo([&] { tags_.pop_back(); });
  by_name_.emplace(name, tag);
  undo.cancel();
  count_ = tag + 1;
  return tag;
}

std::string TagTable::name(std::uint32_t tag) const {
  const std::lock_guard lock(mutex_);
  return tags_.at(tag).name;
}

std::vector<TagStats> TagTable::list() const {
  const std::lock_guard lock(mutex_);
  return tags_;
}

}  // namespace pinledger::profile
