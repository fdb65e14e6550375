// Freed memory that forked children keep alive, by mapping what they inherited.
#include <set>

#include "audit/pinned_mappings.hpp"
#include "audit/survey_steps.hpp"

namespace pinledger::audit {
namespace {

/// A process that was forked from a CUDA process, whose memory it maps but does not pin.
struct ForkedChild {
  const ProcessSample* seen = nullptr;
  os::Mappings mappings;
};

class Inheritance {
 public:
  Inheritance(const os::Procfs& procfs, const ProcessSamples& samples, const FirstSamples& earlier,
              ProcessesByPid& processes)
      : procfs_(procfs), samples_(samples), earlier_(earlier), processes_(processes) {}

  FirstSamples run() && {
    for (const auto& [pid, mappings] : samples_.mappings) sort_out(*samples_.find(pid), mappings);
    for (const ForkedChild& child : children_) examine(child);
    // A pool's own figure has the unreleased slabs that it does not list.
    for (auto& [pid, process] : processes_) {
      process.unreleased_outside_pools =
          minus_or_zero(process.unreleased_outside_pools, process.unlisted().unreleased);
    }
    return std::move(first_samples_);
  }

 private:
  void sort_out(const ProcessSample& seen, const os::Mappings& mappings) {
    const bool may_be_child = !seen.has_context && maps_file_named(mappings, "nvidiactl");
    const auto birth = may_be_child ? procfs_.birth(seen.pid) : std::nullopt;
    // A program that has only opened the driver maps the same files as a child does.
    if (!may_be_child || (birth && birth->has_run_exec)) {
      for (const os::Mapping& mapping : mappings) accounted_for_.insert(mapping.file);
      if (!seen.has_context) return;
      for (const os::Mapping& mapping : inheritable_pins(mappings)) {
        pinned_by_.emplace(mapping.file, seen.pid);
      }
      return;
    }
    children_.push_back({&seen, inheritable_pins(mappings)});
    if (!birth) return;
    const FirstSample& first = first_samples_[seen.pid] = first_sample(seen.pid, *birth, mappings);
    for (const os::Mapping& mapping : children_.back().mappings) {
      // What was made after its fork is its own, also in the children that it has forked since.
      if (!first.files.contains(mapping.file) ||
          procfs_.made_unix_ms(seen.pid, mapping) > birth->by_unix_ms) {
        accounted_for_.insert(mapping.file);
      }
    }
  }

  [[nodiscard]] FirstSample first_sample(os::Pid pid, const os::Birth& birth,
                                         const os::Mappings& mappings) const {
    const auto known = earlier_.find(pid);
    if (known != earlier_.end() && known->second.born_at_tick == birth.tick) return known->second;
    FirstSample first{birth.tick, {}};
    for (const os::Mapping& mapping : mappings) first.files.insert(mapping.file);
    return first;
  }

  /// The process that pinned what the child maps. Absent if it has ended.
  [[nodiscard]] std::optional<os::Pid> find_maker(const ForkedChild& child) const {
    // The driver's own chunks tie a child to its maker even after it has been handed to init.
    for (const os::Mapping& mapping : child.mappings) {
      if (const auto maker = pinned_by_.find(mapping.file); maker != pinned_by_.end()) {
        return maker->second;
      }
    }
    const auto parent = processes_.find(child.seen->parent.value_or(0));
    if (parent == processes_.end() || parent->second.ledgers.empty()) return std::nullopt;
    return parent->first;
  }

  /// The samples leave out the mappings of such a process.
  void account_for_parent_without_cuda(os::Pid pid) {
    if (samples_.mappings.contains(pid) || !parents_read_.insert(pid).second) return;
    for (const os::Mapping& mapping : procfs_.mappings(pid).value_or(os::Mappings{})) {
      accounted_for_.insert(mapping.file);
    }
  }

  void examine(const ForkedChild& child) {
    // A parent that can't be read may still have all of it.
    const ProcessSample* parent = samples_.find(child.seen->parent.value_or(0));
    if (parent != nullptr && parent->forbidden) return;
    if (parent != nullptr && !child.mappings.empty()) account_for_parent_without_cuda(parent->pid);
    os::Mappings held = child.mappings;
    std::erase_if(held, [&](const os::Mapping& mapping) {
      const bool may_be_the_drivers = mapping.range.bytes <= kDriverChunk && !is_slab_file(mapping);
      return may_be_the_drivers || accounted_for_.contains(mapping.file);
    });
    if (held.empty()) return;

    const os::Pid pid = child.seen->pid;
    const auto maker = find_maker(child);
    Process& process = processes_[maker.value_or(pid)];
    if (!maker) process.outside.emplace();
    const PoolSlabs slabs(process);
    Holder holder{pid, procfs_.process_name(pid).value_or(""), 0};
    for (const os::Mapping& mapping : held) {
      accounted_for_.insert(mapping.file);
      holder.bytes += mapping.range.bytes;
      process.unreleased_outside_pools += slabs.bytes_outside(mapping);
    }
    process.holders.push_back(std::move(holder));
  }

  const os::Procfs& procfs_;
  const ProcessSamples& samples_;
  const FirstSamples& earlier_;
  ProcessesByPid& processes_;
  FirstSamples first_samples_;
  std::vector<ForkedChild> children_;
  std::map<os::FileId, os::Pid> pinned_by_;
  std::set<os::Pid> parents_read_;
  std::set<os::FileId> accounted_for_;  // in use, never pinned, or given to a holder already
};

}  // namespace

FirstSamples add_holders(const os::Procfs& procfs, const ProcessSamples& samples,
                         const FirstSamples& earlier, ProcessesByPid& processes) {
  return Inheritance(procfs, samples, earlier, processes).run();
}

}  // namespace pinledger::audit
