// Sums over the node.
#include "audit/survey_steps.hpp"
#include "ledger/watch_tags.hpp"

namespace pinledger::audit {

void DistinctBytes::add_borrowed(const Process& process) {
  for (const FoundLedger& found : process.ledgers) {
    for (const ledger::SlabRow& slab : found.books.slabs) {
      if (slab.borrowed != 0 && slab.file != os::FileId{} &&
          slab.state == ledger::SlabRow::State::reserved) {
        add(slab.file, {slab.file_offset, slab.range.bytes});
      }
    }
  }
}

std::uint64_t DistinctBytes::total() const {
  std::uint64_t total = 0;
  os::FileId file;
  std::uint64_t counted_to = 0;
  for (const auto& [place, bytes] : parts_) {
    if (std::exchange(file, place.first) != place.first) counted_to = 0;
    total += minus_or_zero(bytes, minus_or_zero(counted_to, place.second));
    counted_to = std::max(counted_to, place.second + bytes);
  }
  return total;
}

std::uint64_t DistinctBytes::repeated() const {
  std::uint64_t sum = 0;
  for (const auto& [place, bytes] : parts_) sum += bytes;
  return sum - total();
}

std::uint64_t distinct_reserved_bytes(const Survey& survey) {
  std::uint64_t sum = survey.reserved_over_limit;
  DistinctBytes borrowed;
  for (const Process& process : survey.processes) {
    sum += process.sum_of(&Stats::reserved_bytes);
    borrowed.add_borrowed(process);
  }
  return minus_or_zero(sum, borrowed.repeated());
}

std::uint64_t distinct_shared_file_bytes(const Survey& survey) {
  DistinctBytes files;
  for (const Process& process : survey.processes) {
    if (!process.outside) continue;
    for (const os::Mapping& mapping : process.outside->shared_files) {
      files.add(mapping.file, {mapping.offset, mapping.range.bytes});
    }
  }
  return files.total();
}

NodePins explain_pins(std::uint64_t total, const Survey& survey) {
  NodePins pins{.total = total, .unattributed = {}};
  bool knows_all = survey.procfs_readable() && survey.count_of(&ProcessSample::forbidden) == 0;
  for (const ProcessSample& seen : survey.everyone) pins.rdma += seen.rdma_bytes.value_or(0);
  for (const Process& process : survey.processes) {
    for (const Backing backing : {Backing::host_alloc, Backing::huge_pages, Backing::registered}) {
      pins.pools += process.reserved_bytes(backing);
    }
    for (const FoundLedger& found : process.ledgers) {
      for (const ledger::SlabRow& slab : found.books.slabs) {
        const bool kept = slab.state == ledger::SlabRow::State::kept_by_driver;
        if (kept && slab.backing != Backing::vmm) pins.pools += slab.range.bytes;
      }
    }
    if (!process.outside) continue;
    knows_all = knows_all && !process.outside->in_doubt && !process.has_unread_ledger;
    pins.untracked += process.outside->allocated;
    pins.driver += process.outside->driver_allocated;
    if (process.watch) {
      const ledger::Books& books = process.watch->books;
      pins.untracked += ledger::bytes_in(books, ledger::WatchTag::registered) +
                        ledger::bytes_in(books, ledger::WatchTag::unmapped_while_registered);
      continue;
    }
    for (const os::Mapping& file : process.outside->shared_files) {
      pins.shared_files += file.range.bytes;
    }
  }
  // The surest first. A shared file may not be registered at all, so it gets only what is left.
  std::uint64_t left = total;
  for (auto* part : {&pins.pools, &pins.rdma, &pins.driver, &pins.untracked, &pins.shared_files}) {
    *part = std::min(*part, left);
    left -= *part;
  }
  if (knows_all) pins.unattributed = left;
  return pins;
}

}  // namespace pinledger::audit
