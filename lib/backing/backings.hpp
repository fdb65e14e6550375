// What slab.cpp dispatches to: one file for each backing, and the steps that they share.
#pragma once

#include "backing/slab.hpp"

namespace pinledger::backing {

// Each make_ function fills in a slab that has its backing and owner.

void make_host_alloc(Slab& slab, std::size_t bytes, const Placement&, const os::Procfs&);
Verdict release_host_alloc(const Slab& slab, const os::Procfs& procfs);

void make_huge_pages(Slab& slab, std::size_t bytes, const Placement&, const os::Procfs&);
Verdict release_huge_pages(const Slab& slab, const os::Procfs& procfs);

void make_vmm(Slab& slab, std::size_t bytes, const Placement&, const os::Procfs&);
Verdict release_vmm(const Slab& slab, const os::Procfs& procfs);

void make_pageable(Slab& slab, std::size_t bytes, const Placement&, const os::Procfs&);
Verdict release_pageable(const Slab& slab, const os::Procfs& procfs);

/// Registers and unregisters `bytes`, watching the node's pin counter.
void register_memory(Slab& slab, Range bytes, driver::Blocking blocking, const os::Procfs& procfs);
Verdict unregister_memory(const Slab& slab, Range bytes, const os::Procfs& procfs);

/// Call it straight after the mapping is made.
void apply_fork_option(Slab& slab, Fork fork) noexcept;

/// Notes the shared mapping behind the slab, if there is one.
void identify_mapping(Slab& slab, const os::Procfs& procfs) noexcept;

/// Whether that mapping outlived its release.
Verdict check_mapping(const Slab& slab, const os::Procfs& procfs) noexcept;

}  // namespace pinledger::backing
