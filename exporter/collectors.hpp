// Each collector has a file of its own, which defines its metrics.
#pragma once

#include "audit/residency_cache.hpp"
#include "audit/site_name.hpp"
#include "exporter/families.hpp"

namespace pinledger::exporter {

Labels labels_of(const audit::Process& process);
Labels labels_of(const audit::Process& process, const ledger::Books& books);

/// What the ledgers say about memory.
void collect_pools(const audit::Survey& survey, Families& out);

/// The pools' verdicts on their sites.
void collect_leaks(const audit::Survey& survey, const audit::SiteNamer& namer, Families& out);

/// What the ledgers have counted.
void collect_events(const audit::Survey& survey, Families& out);

/// What the kernel says about the same slabs.
void collect_residency(const audit::Survey& survey, const audit::ResidencyCache& cache,
                       Families& out);

/// Who each process is, and its pinned memory outside pools.
void collect_processes(const audit::Survey& survey, Families& out);
void collect_cgroups(const audit::Survey& survey, Families& out);
/// The node as a whole, and how well the exporter can see it.
void collect_node(const audit::Survey& survey, std::uint64_t ledgers_removed, Families& out);

}  // namespace pinledger::exporter
