"""The process dashboard: one workload on one node, from the exporter's own series."""

from monitoring.panels import PROCESS_UID, Json, alerts_table, assemble, graph, table, variable

NODE = 'instance="$instance"'
WORKLOAD = f'{NODE}, workload="$workload"'
# A cgroup that several workloads share is labelled with only one of them.
ITS_CGROUPS = f"and on (cgroup) pinledger_process_info{{{WORKLOAD}}}"
PIDS = f'{NODE}, pid=~"$pid"'


def _sum(metric: str, by: str = "") -> str:
    return f"sum by ({by}) (pinledger_{metric}{{{PIDS}}})"


def _rate(counter: str, by: str = "") -> str:
    return f"sum by ({by}) (rate(pinledger_{counter}_total{{{PIDS}}}[$__rate_interval]))"


def _overview() -> list[list[Json]]:
    ledger = graph(
        "The ledger against the kernel",
        "The first two lines should coincide. The kernel's is read in the background, so it lags, "
        "and is absent where it can't be read. Unreleased memory is held on top of them.",
        {
            "reserved, by the ledger": _sum("reserved_bytes"),
            "resident, by the kernel": _sum("os_resident_bytes"),
            "unreleased": _sum("unreleased_bytes"),
        },
    )
    columns = ["pid", "process", "rank", "namespace", "pod", "container"]
    processes = table(
        "Processes",
        "Those that run now, with all their resident memory, pinned or not.",
        f"{_sum('process_memory_bytes', 'pid')} * on (pid) group_right () "
        f"group by ({', '.join(columns)}) (pid:pinledger_process:info{{{WORKLOAD}}})",
        columns,
        "resident",
        empty="-",
    )
    return [[ledger], [alerts_table(WORKLOAD), processes]]


def _use() -> list[list[Json]]:
    states = graph(
        "Reserved memory by state",
        "Live is what callers asked for, pending waits for a stream, and free is ready for reuse.",
        {"{{state}}": _sum("pool_bytes", "state")},
        stacked=True,
    )
    tags = graph(
        "Live memory by tag",
        "What callers asked for and have not freed.",
        {"{{pool}} / {{tag}}": _sum("tag_live_bytes", "pool, tag")},
        stacked=True,
    )
    aged = graph(
        "Aged memory by tag",
        "Live for longer than leak_age. Weights and caches level off, and a leak does not.",
        {"{{pool}} / {{tag}}": _sum("tag_aged_bytes", "pool, tag")},
    )
    return [[states, tags, aged]]


def _leaks() -> list[list[Json]]:
    forgotten = graph(
        "Forgotten frees",
        "Aged memory by process. A line that keeps rising is a leak.",
        {"pid {{pid}}": _sum("tag_aged_bytes", "pid")},
    )
    unreleased = graph(
        "Unreleased",
        "Freed, and still held by the driver or a forked child. It should be 0.",
        {"pid {{pid}}": _sum("unreleased_bytes", "pid")},
    )
    untracked = graph(
        "Untracked",
        "Pinned outside any pool. An estimate, unless the process runs under `pinledger run`.",
        {"pid {{pid}}": _sum("untracked_bytes", "pid")},
    )
    unattributed = graph(
        "Unattributed, on the whole node",
        "The kernel's pin references, by what explains them. The rest is an estimate.",
        {
            "{{by}}": f"pinledger_node_explained_bytes{{{NODE}}}",
            "unattributed": f"pinledger_node_unattributed_bytes{{{NODE}}}",
        },
        stacked=True,
    )
    return [[forgotten, unreleased, untracked, unattributed]]


def _limits() -> list[list[Json]]:
    used = graph(
        "Use of budgets and limits",
        "The fullest of each kind. Reclaimable cache counts as room, and so do free slabs that no "
        "forked child maps.",
        {
            "{{limit}} {{pool}}{{group}}": "max by (limit, pool, group) "
            f'(limit:pinledger_used:ratio{{{WORKLOAD}, limit!="cgroup"}} '
            f'or limit:pinledger_used:ratio{{{NODE}, limit="cgroup"}} {ITS_CGROUPS})',
            "{{limit}} {{numa_nodes}}": f'limit:pinledger_used:ratio{{{NODE}, limit=~"node|numa"}}',
        },
        unit="percentunit",
    )
    cgroup = graph(
        "Memory of the cgroup",
        "Shows whether pinned memory or something else fills the limit. Cache is given back first.",
        {"{{kind}}": f"sum by (kind) (pinledger_cgroup_memory_bytes{{{NODE}}} {ITS_CGROUPS})"},
        stacked=True,
    )
    failures = graph(
        "Failed allocations",
        "Requests that got an error, by reason.",
        {"{{reason}}": _rate("allocation_failures", "reason")},
        unit="ops",
    )
    return [[used, cgroup, failures]]


def _cost() -> list[list[Json]]:
    lost = graph(
        "Time lost to pinning",
        "The part of each second that the worst process spends pinning or unpinning. Its other "
        "CUDA calls may be frozen meanwhile. A warm pool shows 0.",
        {call: f"max({_rate(f'{call}_seconds', 'pid')})" for call in ("pin", "unpin")},
        unit="percentunit",
    )
    calls = graph(
        "Allocations and frees",
        "Blocks a second. A lasting gap between the two is a leak.",
        {counter: _rate(counter) for counter in ("allocations", "frees")},
        unit="ops",
    )
    stall = graph(
        "Longest stream stall",
        "How long a stream with pending blocks has passed none.",
        {"pid {{pid}}": f"max by (pid) (pinledger_stream_stall_seconds{{{PIDS}}})"},
        unit="s",
    )
    return [[lost, calls, stall]]


def dashboard() -> Json:
    info = "pinledger_process_info"
    variables = [
        variable("instance", "Node", "An alert's `instance`.", "pinledger_build_info", False),
        variable("workload", "Workload", "An alert's `workload`.", f"{info}{{{NODE}}}", False),
        variable("pid", "Process", "Those of the time range.", f"{info}{{{WORKLOAD}}}", True),
    ]
    return assemble(
        PROCESS_UID,
        "pinledger / Process",
        "Pinned host memory in the processes of one workload.",
        variables,
        {
            "": _overview(),
            "States and tags": _use(),
            "The four kinds of leak": _leaks(),
            "Budgets and limits": _limits(),
            "Time": _cost(),
        },
    )
