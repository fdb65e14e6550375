#include "slabs/recheck.hpp"

namespace pinledger::slabs {

void recheck_unreleased(SlabTable& table, const os::System& system) {
  const auto unreleased = table.list({SlabState::kept_by_driver, SlabState::kept_by_child}).slabs;
  if (unreleased.empty()) return;
  const os::Procfs procfs(system.procfs);
  if (!procfs.own_pid()) return;  // with no procfs, a child that is not found may still be there
  backing::ForkedChildren children(procfs);
  for (const SlabInfo& info : unreleased) {
    const backing::Slab& slab = info.slab;
    const bool driver_let_go =
        info.state == SlabState::kept_by_child ||
        (info.still_mapped && slab.kind->check(slab, system) == backing::Verdict::released);
    if (!driver_let_go) continue;
    table.let_go(info.id,
                 info.child ? children.find(slab.range, slab.file, info.child) : std::nullopt);
  }
}

void recheck_inherited(SlabTable& table, const os::System& system) {
  backing::ForkedChildren children{os::Procfs(system.procfs)};
  for (const SlabInfo& slab : table.empty_slabs()) {
    // A search reads every process, so one that found nobody is repeated only after a fork.
    const bool settled = !slab.child && slab.last_search && !slab.last_search->saw_fork();
    if (!settled) search_for_child(table, slab, children);
  }
}

std::optional<os::Pid> search_for_child(SlabTable& table, const SlabInfo& slab,
                                        backing::ForkedChildren& children) {
  if (!slab.slab.may_be_inherited()) return std::nullopt;
  const auto child = children.find(slab.slab.range, slab.slab.file, slab.child);
  table.note_child(slab.id, child, children.forks_since_start());
  return child;
}

}  // namespace pinledger::slabs
