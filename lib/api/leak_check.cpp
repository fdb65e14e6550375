#include <pinledger/leak_check.hpp>

#include "base/text.hpp"

namespace pinledger {

std::string LeakCheck::report() const {
  std::string lines;
  const std::vector<TagStats> tags = pool_->tags();
  for (std::size_t index = 0; index < tags.size(); ++index) {
    const TagStats& now = tags[index];
    const TagStats before = index < before_.size() ? before_[index] : TagStats{};
    if (now.long_lived) continue;
    if (now.live_bytes <= before.live_bytes && now.live_blocks <= before.live_blocks) continue;
    lines += concat("tag ", in_quotes(now.name), " grew from ", before.live_bytes, " to ",
                    now.live_bytes, " live bytes, and from ", before.live_blocks, " to ",
                    now.live_blocks, " blocks\n");
  }
  return lines;
}

}  // namespace pinledger
