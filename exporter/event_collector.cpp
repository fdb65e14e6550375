#include "exporter/collectors.hpp"
#include "ledger/errors.hpp"

namespace pinledger::exporter {
namespace {

struct Counter {
  Metric metric;
  std::uint64_t Stats::*field = nullptr;
  double per_unit = 1;
};

constexpr std::array kCounters{
    Counter{{"pinledger_allocations_total", "Blocks handed out."}, &Stats::allocations},
    Counter{{"pinledger_frees_total", "Blocks freed."}, &Stats::frees},
    Counter{{"pinledger_declined_allocations_total",
             "Allocations that found no memory and were told not to wait for any."},
            &Stats::declines},
    Counter{{"pinledger_pins_total", "Slabs made and ranges pinned."}, &Stats::pins},
    Counter{{"pinledger_pinned_bytes_total", "Memory in all of those pins."},
            &Stats::total_pinned_bytes},
    Counter{{"pinledger_pin_seconds_total", "Time spent making slabs and pinning ranges."},
            &Stats::pin_nanoseconds,
            1e9},
    Counter{{"pinledger_unpins_total", "Slabs and ranges released."}, &Stats::unpins},
    Counter{{"pinledger_unpin_seconds_total", "Time spent releasing slabs and ranges."},
            &Stats::unpin_nanoseconds,
            1e9},
    Counter{
        {"pinledger_unchecked_unpins_total", "Releases that the kernel gave no means to check."},
        &Stats::unchecked_unpins},
    Counter{{"pinledger_fallbacks_total", "Pageable slabs made in place of pinned ones."},
            &Stats::fallbacks},
    Counter{{"pinledger_resets_total", "Resets of the owner context."}, &Stats::resets},
    Counter{{"pinledger_stream_failures_total",
             "Errors from streams that blocks were waiting for. Those blocks are not reused."},
            &Stats::stream_failures},
};

constexpr Metric kFailures{"pinledger_allocation_failures_total",
                           "Requests for memory that failed, by reason."};
constexpr Metric kMisuses{"pinledger_misuses_total",
                          "Calls refused for a bad pointer, tag or size, by reason."};
constexpr Metric kOverflowedTags{"pinledger_tag_overflows_total",
                                 "Requests for a new tag that got the tag 'overflow'."};

constexpr Metric kOverflowedStacks{"pinledger_stack_overflows_total",
                                   "Samples that found the table of stacks full."};

void collect_counters(const ledger::Books& books, const Labels& labels, Families& out) {
  for (const Counter& counter : kCounters) {
    out.add(counter.metric, labels,
            static_cast<double>(books.stats.*counter.field) / counter.per_unit);
  }
  const auto by_reason = [&](const Metric& metric, std::span<const pinledger_status> statuses) {
    for (const pinledger_status status : statuses) {
      out.add(metric, labels + Labels{{"reason", ledger::status_name(status)}},
              books.pool.errors_by_status.at(status));
    }
  };
  by_reason(kFailures, ledger::kFailures);
  by_reason(kMisuses, ledger::kMisuses);
  out.add(kOverflowedTags, labels, books.pool.overflowed_tags);
  out.add(kOverflowedStacks, labels, books.pool.overflowed_stacks);
}

}  // namespace

void collect_events(const audit::Survey& survey, Families& out) {
  for (const audit::Process& process : survey.processes) {
    for (const audit::FoundLedger& found : process.ledgers) {
      collect_counters(found.books, labels_of(process, found.books), out);
    }
  }
}

}  // namespace pinledger::exporter
