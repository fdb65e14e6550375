#include "audit/slab_sums.hpp"

namespace pinledger::audit {

void SlabSums::add_all(const ledger::Books& books) {
  for (std::size_t index = 0; index < by_backing.size(); ++index) {
    by_backing.at(index) += books.pool.reserved_by_backing.at(index);
  }
  unreleased += books.stats.unreleased_bytes;
}

void SlabSums::add_omitted(const ledger::Books& books) {
  if (books.pool.omitted_slabs == 0) return;
  add_all(books);
  for (const ledger::SlabRow& slab : books.slabs) {
    const auto backing = static_cast<std::size_t>(slab.backing);
    if (backing >= by_backing.size()) continue;
    const bool is_reserved = slab.state == ledger::SlabRow::State::reserved;
    std::uint64_t& sum = is_reserved ? by_backing.at(backing) : unreleased;
    sum = minus_or_zero(sum, slab.range.bytes);
  }
}

}  // namespace pinledger::audit
