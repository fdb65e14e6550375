#include "ledger/residency.hpp"

#include <set>

namespace pinledger::ledger {
namespace {

bool is_reserved(const SlabRow& slab) { return slab.state == SlabRow::State::reserved; }

}  // namespace

std::optional<std::uint64_t> measure_slab(Range range, os::FileId file, const os::Mappings& smaps) {
  std::uint64_t total = 0;
  for (const os::Mapping& mapping : os::overlapping(smaps, range)) {
    // After a reset, something else may be mapped at the same address.
    if (file != os::FileId{} && mapping.file != file) continue;
    if (!mapping.resident_bytes) return std::nullopt;
    // Exact for a slab, which has mappings of its own. For a range within a larger mapping of the
    // program's it is an upper bound.
    total += std::min<std::uint64_t>(*mapping.resident_bytes, mapping.range.overlap(range));
  }
  return total;
}

Residency measure(const Books& before, const os::Mappings& smaps, const Books& after) {
  Residency residency;
  if (smaps.empty()) return residency;  // the process has ended
  std::set<std::uint64_t> stayed;
  for (const SlabRow& slab : after.slabs) {
    if (is_reserved(slab)) stayed.insert(slab.serial);
  }
  for (const SlabRow& slab : before.slabs) {
    if (!stayed.contains(slab.serial)) continue;
    if (const auto bytes = measure_slab(slab.range, slab.file, smaps))
      residency[slab.serial] = *bytes;
  }
  return residency;
}

std::optional<std::uint64_t> resident_bytes(const Books& books, const Residency& residency) {
  if (books.pool.omitted_slabs > 0) return std::nullopt;
  std::uint64_t total = 0;
  for (const SlabRow& slab : books.slabs) {
    if (!is_reserved(slab)) continue;
    const auto measured = residency.find(slab.serial);
    if (measured == residency.end()) return std::nullopt;
    total += measured->second;
  }
  return total;
}

}  // namespace pinledger::ledger
