#include <fmt/format.h>

#include "audit/survey.hpp"
#include "backing/automatic.hpp"
#include "base/text.hpp"
#include "driver/driver.hpp"
#include "exporter/command/commands.hpp"
#include "ledger/residency.hpp"
#include "ledger/writer.hpp"
#include "os/cpus.hpp"
#include "os/huge_pages.hpp"
#include "os/memory_limits.hpp"
#include "os/numa.hpp"
#include "pinledger/error.hpp"

namespace pinledger::exporter {
namespace {

enum class Grade { ok, warning, failed };

struct Verdict {
  Grade grade;
  std::string text;
};

Verdict check_driver() {
  const int gpus = driver::initialize();
  int version = 0;
  if (auto* ask = reinterpret_cast<int (*)(int*)>(driver::find_call("cuDriverGetVersion")))
    ask(&version);
  return {
      Grade::ok,
      concat(counted(static_cast<unsigned>(gpus), "GPU"),
             version > 0 ? concat(", for CUDA ", version / 1000, ".", version / 10 % 100) : "")};
}

Verdict check_huge_pages(const os::System& system) {
  if (const auto cause = os::why_no_private_huge_pages(system.sysfs)) {
    return {Grade::warning, "backing=huge_pages gains little with fork=hide, since " + *cause};
  }
  if (const auto cause = os::why_no_shared_huge_pages(system.sysfs)) {
    return {Grade::warning, "backing=huge_pages gains little with fork=share, since " + *cause};
  }
  return {Grade::ok, concat("for private and for shared memory, with ",
                            counted(os::usable_cpus(system), "CPU"), " to fill them")};
}

Verdict check_limits(const os::System& system) {
  const os::MemoryLimit limit = os::MemoryLimits(system).tightest();
  const std::string text = concat(format_bytes(limit.bytes), " of ", limit.source);
  if (!limit.room)
    return {Grade::warning, text + ", but its use can't be read, so only the budget guards it"};
  return {*limit.room < limit.bytes / 10 ? Grade::warning : Grade::ok,
          concat(text, ", with ", format_bytes(*limit.room), " of room left")};
}

Verdict check_numa(const os::System& system) {
  const auto refusal = os::why_numa_is_refused();
  if (!refusal) return {Grade::ok, "slabs can be placed on a chosen node"};
  const bool matters = os::has_several_numa_nodes(system.sysfs);
  return {Grade::warning, concat(matters ? "slabs may lie far from their GPU, and " : "",
                                 "backing=vmm may fail, since ", *refusal)};
}

Verdict check_ledgers(const os::System& system) {
  const ledger::Writer trial(ledger::directory(), {}, os::Procfs(system.procfs));
  return {Grade::ok, concat("can be made in ", printable(ledger::directory()))};
}

Verdict check_permissions(const audit::Survey& survey) {
  if (!survey.procfs_readable()) return {Grade::failed, "procfs can't be listed"};
  const std::size_t hidden = survey.count_of(&audit::ProcessSample::forbidden);
  const auto ledgers = survey.skipped.find(audit::Skip::unreadable);
  if (hidden == 0 && ledgers == survey.skipped.end()) {
    return {Grade::ok, "every ledger, and every process here that may use CUDA, can be read"};
  }
  return {Grade::warning,
          "some ledgers or processes can't be read. Run as root to see the whole node"};
}

Verdict check_counters(const audit::Survey& survey) {
  if (survey.pins) return {Grade::ok, format_bytes(survey.pins->total) + " is pinned on the node"};
  return {Grade::warning,
          "not in vmstat, so unattributed pins and releases of private memory can't be checked"};
}

/// `made` gets the slab's description.
Verdict check_pin(const os::System& system, const backing::Kind& kind, backing::Slab& made) {
  constexpr std::size_t kBytes = 64_MiB;
  const os::Procfs procfs(system.procfs);
  std::optional<driver::Owner> owner;
  backing::Order order{.bytes = kBytes};
  if (kind.traits.needs_owner) order.owner = owner.emplace(std::nullopt).context();
  const os::Clock::time_point start = os::Clock::now();
  made = kind.make(order, system);
  const std::string pinned =
      concat("64 MiB made in ", os::nanoseconds_since(start) / 1'000'000, " ms");

  std::optional<std::uint64_t> resident;
  if (const auto smaps = procfs.resident_mappings(os::kSelf)) {
    resident = ledger::measure_slab(made.range, made.file, *smaps);
  }
  const backing::Verdict release = kind.release(made, system);
  if (release == backing::Verdict::still_mapped || release == backing::Verdict::still_pinned) {
    return {Grade::failed, pinned + ", but the kernel still holds it after its release"};
  }
  if (!resident || release == backing::Verdict::unchecked) {
    return {Grade::warning, pinned + " and released, but the kernel gives no means to check that"};
  }
  if (*resident != kBytes)
    return {Grade::failed, concat(pinned, ", but the kernel showed ", format_bytes(*resident))};
  return {Grade::ok, pinned + ", resident by the kernel, and gone after its release"};
}

Verdict check_backing(const os::System& system, Backing backing) {
  backing::Slab made;
  return check_pin(system, backing::kind_of(backing), made);
}

/// As the drop-in pool has it.
Verdict check_automatic(const os::System& system) {
  const driver::Owner owner(std::nullopt);
  const backing::Pick pick = backing::pick_automatically(Fork::share, owner.device(), system);
  if (&pick.kind == &backing::host_alloc()) {
    return {Grade::warning, "picks host_alloc, which pins slowly, since " + pick.reason};
  }
  backing::Slab made;
  const Verdict trial = check_pin(system, backing::Automatic(pick.kind), made);
  if (made.kind == &pick.kind) {
    return {trial.grade, concat("picks huge_pages, since ", pick.reason, ": ", trial.text)};
  }
  return {Grade::warning,
          "picks host_alloc for now, since a trial got no huge page, or could not register it"};
}

}  // namespace

int doctor(const os::System& system) {
  bool failed = false;
  const auto check = [&](std::string_view name, const std::function<Verdict()>& look,
                         Grade on_error = Grade::failed) {
    Verdict verdict{on_error, {}};
    try {
      verdict = look();
    } catch (const Error& error) {
      verdict.text = error.what();
    }
    constexpr std::array kMarks{"ok", "warning", "FAILED"};
    print(fmt::format("{:<8} {:<13} {}\n", kMarks.at(static_cast<std::size_t>(verdict.grade)), name,
                      verdict.text));
    failed |= verdict.grade == Grade::failed;
    return verdict.grade;
  };

  const audit::Survey survey = audit::take_survey(system, {});
  const bool has_driver = check("driver", check_driver) == Grade::ok;
  check("huge pages", [&] { return check_huge_pages(system); });
  check("memory limit", [&] { return check_limits(system); });
  check("NUMA", [&] { return check_numa(system); });
  check("ledgers", [&] { return check_ledgers(system); });
  check("permissions", [&] { return check_permissions(survey); });
  check("pin counters", [&] { return check_counters(survey); });
  for (const Backing backing :
       {Backing::host_alloc, Backing::huge_pages, Backing::vmm, Backing::pageable}) {
    if (!has_driver && backing::kind_of(backing).traits.needs_owner) continue;
    // Older drivers lack vmm, and nothing else needs it.
    check(
        name_of(backing), [&] { return check_backing(system, backing); },
        backing == Backing::vmm ? Grade::warning : Grade::failed);
  }
  if (has_driver) check("auto", [&] { return check_automatic(system); });
  return failed ? 1 : 0;
}

}  // namespace pinledger::exporter
