"""The fleet dashboard. Its graphs read series of nodes alone, and its tables one instant."""

from monitoring.panels import FLEET_UID, Json, alerts_table, assemble, graph, table, variable

NODES = 'instance=~"$instance"'
WORKLOADS = f'{NODES}, namespace=~"$namespace"'
WHO = ["instance", "workload", "namespace", "container"]


def _total(record: str, selector: str = NODES) -> str:
    return f"sum(instance:pinledger_{record}{{{selector}}})"


def _largest(
    title: str, description: str, series: str, columns: list[str], value: str, unit: str = "bytes"
) -> Json:
    combine = "sum" if unit == "bytes" else "max"
    query = f"topk(20, {combine} by ({', '.join(columns)}) ({series}) > 0)"
    return table(title, description, query, columns, value, unit, empty="-")


def _leak(kind: str, title: str, description: str) -> Json:
    selector = f'{NODES}, leak="{kind}"'
    return graph(
        title,
        description,
        {
            "all nodes": _total("leak_bytes:sum", selector),
            "worst node": f"max(instance:pinledger_leak_bytes:sum{{{selector}}})",
        },
    )


def _overview() -> list[list[Json]]:
    ledger = graph(
        "The ledger against the kernel",
        "The first two lines should coincide, but for pools whose residency is unknown. Unreleased "
        "memory is held on top of them. A file that several ranks pin counts once for each.",
        {
            "reserved, by the ledger": _total("reserved_bytes:sum"),
            "resident, by the kernel": _total("os_resident_bytes:sum"),
            "unreleased": _total("leak_bytes:sum", f'{NODES}, leak="unreleased"'),
            "reserved, residency unknown": _total("resident_unknown_bytes:sum"),
        },
    )
    workloads = _largest(
        "Largest workloads",
        "The 20 with the most memory reserved. Click one for its processes.",
        f"workload:pinledger_reserved_bytes:sum{{{WORKLOADS}}}",
        WHO,
        "reserved",
    )
    return [[ledger], [alerts_table(WORKLOADS), workloads]]


def _use() -> list[list[Json]]:
    states = graph(
        "Reserved memory by state",
        "Live is what callers asked for, pending waits for a stream, and free is ready for reuse.",
        {"{{state}}": f"sum by (state) (instance:pinledger_pool_bytes:sum{{{NODES}}})"},
        stacked=True,
    )
    tags = _largest(
        "Largest tags",
        "The 20 with the most live memory.",
        f"workload:pinledger_tag_live_bytes:sum{{{WORKLOADS}}}",
        ["instance", "workload", "tag"],
        "live",
    )
    aged = _largest(
        "Most aged tags",
        "Live for longer than leak_age. Weights and caches age too: only growth is a leak.",
        f'workload:pinledger_leak_bytes:sum{{{WORKLOADS}, leak="aged"}}',
        ["instance", "workload", "tag"],
        "aged",
    )
    return [[states, tags, aged]]


def _leaks() -> list[list[Json]]:
    kinds = [
        _leak("aged", "Forgotten frees", "Aged memory. A line that keeps rising is a leak."),
        _leak("unreleased", "Unreleased", "Freed, and still held by the kernel. It should be 0."),
        _leak("untracked", "Untracked", "Pinned outside any pool. Mostly an estimate."),
        _leak("unattributed", "Unattributed", "Pins that no process explains. An estimate."),
    ]
    workloads = _largest(
        "Unreleased and untracked, by workload",
        "The 20 largest. Click one for its processes.",
        f'workload:pinledger_leak_bytes:sum{{{WORKLOADS}, leak!="aged"}}',
        [*WHO, "leak"],
        "size",
    )
    nodes = table(
        "Unattributed, by node",
        "The 20 largest. While CUDA processes run, their own cudaHostRegister is in it.",
        f"topk(20, sum by (instance) (pinledger_node_unattributed_bytes{{{NODES}}}))",
        ["instance"],
        "unattributed",
    )
    return [kinds, [workloads, nodes]]


def _limits() -> list[list[Json]]:
    fullest = graph(
        "The fullest of each kind of limit",
        "Reclaimable cache counts as room, and so do free slabs that no forked child maps.",
        {"{{limit}}": f"max by (limit) (instance:pinledger_used:max_ratio{{{NODES}}})"},
        unit="percentunit",
    )
    nearest = _largest(
        "Nearest to a limit",
        "The 20 fullest budgets, cgroups and nodes.",
        f"limit:pinledger_used:ratio{{{WORKLOADS}}}",
        ["instance", "workload", "limit", "pool"],
        "used",
        unit="percentunit",
    )
    failures = graph(
        "Failed allocations",
        "Requests that got an error. Those that try_allocate declined are not among them.",
        {"all nodes": _total("allocation_failures:rate")},
        unit="ops",
    )
    return [[fullest, nearest, failures]]


def _cost() -> list[list[Json]]:
    lost = graph(
        "Time lost to pinning",
        "The part of each second that a node's processes spend pinning or unpinning, added up. "
        "Their other CUDA calls may be frozen meanwhile. Warm pools show 0.",
        {
            f"{call}, {name} node": f"{pick}(instance:pinledger_{call}_seconds:rate{{{NODES}}})"
            for call in ("pin", "unpin")
            for name, pick in (("mean", "avg"), ("worst", "max"))
        },
        unit="percentunit",
    )
    exporters = graph(
        "Exporters",
        "A dip means that nodes are missing from every other panel. A blind exporter can't read "
        "some processes.",
        {
            "answering": f"count(pinledger_build_info{{{NODES}}})",
            "blind": f"sum(pinledger_unreadable_processes{{{NODES}}} > bool 0)",
        },
        unit="short",
    )
    return [[lost, exporters]]


def dashboard() -> Json:
    nodes = variable("instance", "Node", "Filters every panel.", "pinledger_build_info", True, ".*")
    namespaces = variable(
        "namespace",
        "Namespace",
        "Filters the tables of workloads. It needs kube-state-metrics.",
        f"workload:pinledger_processes:count{{{NODES}}}",
        True,
        ".*",
    )
    return assemble(
        FLEET_UID,
        "pinledger / Fleet",
        "Pinned host memory on every node: where it is, and where it leaks.",
        [nodes, namespaces],
        {
            "": _overview(),
            "States and tags": _use(),
            "The four kinds of leak": _leaks(),
            "Budgets and limits": _limits(),
            "Cost and coverage": _cost(),
        },
    )
