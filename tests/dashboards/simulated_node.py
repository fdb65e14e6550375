"""The series that a node's exporter would give, a sample a minute, and promtool's verdict on them.

A figure is a constant, or a function of the minutes since its process or node began.
"""

import json
import tempfile
import unittest

from project import RULES, output_of, rule_groups

MiB = 2**20
GiB = 2**30
TARGET = {"job": "pinledger", "instance": "gpu-7"}
FIRING = 'ALERTS{alertstate="firing"}'


def at(figure, minute):
    return figure(minute) if callable(figure) else figure


def ramp(size, minutes, start=0):
    return lambda minute: size * min(max(minute - start, 0) / minutes, 1)


def sawtooth(low, high, period):
    return lambda minute: low + (high - low) * (minute % period) / (period - 1)


def crash_loop(life, gap, minutes):
    """The pid and the minutes of each life."""
    starts = range(0, minutes + 1, life + gap)
    return [{"pid": 1000 + start, "alive": range(start, start + life)} for start in starts]


def selector(name, labels):
    return name + "{" + ", ".join(f"{k}={json.dumps(str(v))}" for k, v in labels.items()) + "}"


class Node:
    def __init__(self, minutes, **figures):
        self.minutes = minutes
        self.series = {}
        usual = {
            "node_memory_bytes": 1024 * GiB,
            "node_available_bytes": 512 * GiB,
            "node_cuda_processes": 1,
            "node_unattributed_bytes": 0,
            "unreadable_processes": 0,
        }
        self.add("up", 1)
        for name, figure in (usual | figures).items():
            self.add(f"pinledger_{name}", figure)

    def add(self, name, figure, alive=None, target=TARGET, **labels):
        alive = range(self.minutes + 1) if alive is None else alive
        samples = self.series.setdefault(selector(name, target | labels), {})
        samples.update({minute: at(figure, minute - alive.start) for minute in alive})

    def process(
        self,
        pid=100,
        alive=None,
        workload="trainer",
        live=GiB,
        aged=None,
        pending=0,
        free=0,
        inherited=0,
        unreleased=0,
        untracked=0,
        budget=512 * GiB,
        group_budget=None,
        stall=0,
        failures=0,
        **info,
    ):
        """Unless `aged` is given, the blocks that stayed live for ten minutes are."""

        def add(name, figure, **labels):
            self.add(f"pinledger_{name}", figure, alive, pid=pid, process="python", **labels)

        def stayed(minute):
            return min(
                at(live, then) if then >= 0 else 0 for then in range(minute - 10, minute + 1)
            )

        add("process_info", 1, workload=workload, **({"cgroup": f"/{pid}"} | info))
        add("unreleased_bytes", unreleased)
        add("untracked_bytes", untracked)
        add("process_memory_bytes", live, kind="shared")
        for state, figure in {"live": live, "pending": pending, "free": free}.items():
            add("pool_bytes", figure, pool="main", state=state)
        add("inherited_bytes", inherited, pool="main")
        add("reserved_bytes", lambda m: at(live, m) + at(pending, m) + at(free, m), pool="main")
        add("tag_aged_bytes", stayed if aged is None else aged, pool="main", tag="loader")
        add("budget_bytes", budget, pool="main")
        if group_budget:
            add("group_budget_bytes", group_budget, pool="main", group="ranks")
        add("stream_stall_seconds", stall, pool="main")
        add("allocation_failures_total", failures, pool="main", reason="over_budget")
        return self

    def verdict(self, leaked, pid=100, alive=None, leaking=None, seconds_left=86400, pool="main"):
        """What the pool of a process says of its one line. `leaking` are the minutes of that."""
        alive = range(self.minutes + 1) if alive is None else alive
        leaking = alive if leaking is None else leaking
        labels = {"pid": pid, "process": "python", "pool": pool}
        self.add("pinledger_leaking_lines", lambda m: alive.start + m in leaking, alive, **labels)
        if leaking:
            line = {"line": "train.py:42", "tag": "loader"}
            self.add("pinledger_leaked_bytes", leaked, leaking, **labels, **line)
            self.add("pinledger_leak_time_left_seconds", seconds_left, leaking, **labels)
        return self

    def cgroup(self, limit, pid=100, alive=None, room=None, **kinds):
        """With no `room`, as an older exporter shows it."""
        labels = {"cgroup": f"/{pid}", "workload": "trainer"}
        self.add("pinledger_cgroup_limit_bytes", limit, alive, **labels)
        if room is not None:
            self.add("pinledger_cgroup_room_bytes", room, alive, **labels)
        for kind, figure in kinds.items():
            self.add("pinledger_cgroup_memory_bytes", figure, alive, kind=kind, **labels)
        return self

    def input_series(self):
        def word(samples, minute):
            if minute in samples:
                return str(round(samples[minute]))
            return "stale" if minute - 1 in samples else "_"

        return [
            {"series": name, "values": " ".join(word(samples, m) for m in range(self.minutes + 1))}
            for name, samples in self.series.items()
        ]


class RuleTest(unittest.TestCase):
    def promtool(self, node, queries, alerts=()):
        """`queries` are (minute, PromQL, the samples that it must give)."""
        case = {
            "interval": "1m",
            "input_series": node.input_series(),
            "alert_rule_test": list(alerts),
            "promql_expr_test": [
                {"expr": expr, "eval_time": f"{minute}m", "exp_samples": samples}
                for minute, expr, samples in queries
            ],
        }
        groups = [group["name"] for group in rule_groups()]
        with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
            json.dump(
                {"rule_files": [str(RULES)], "group_eval_order": groups, "tests": [case]}, file
            )
            file.flush()
            output_of("promtool", "test", "rules", file.name)

    def assert_silent(self, node):
        """No alert of any name fires at any time."""
        self.promtool(node, [(node.minutes, f"count_over_time({FIRING}[1d])", [])])

    def assert_fires(
        self, node, alert, after, by, until=None, gone_by=None, labels=None, text=None
    ):
        """One alert fires and no other: not before minute `after`, and from `by` to `until`
        without a break or a change of labels. Its labels and text are those of minute `by`."""
        until = until or (by if gone_by else node.minutes)
        the_alert = [{"labels": selector("", {"alertname": alert}), "value": 1}]
        ever = f"count by (alertname) (count_over_time({FIRING}[1d]))"
        # The window ends between samples, so that it holds the same ones in every Prometheus.
        steps = f"count_over_time({FIRING}[{(until - by) * 60 + 30}s]) == {until - by + 1}"
        queries = [
            (after - 1, ever, []),
            (node.minutes, ever, the_alert),
            (until, f"count by (alertname) ({steps})", the_alert),
        ]
        if gone_by:
            queries.append((gone_by, FIRING, []))
        alerts = []
        if text:
            annotations = {
                "summary": text[0],
                "description": text[1],
                "runbook_url": f"docs/runbook.md#{alert.lower()}",
            }
            expected = {"exp_labels": labels, "exp_annotations": annotations}
            alerts.append({"eval_time": f"{by}m", "alertname": alert, "exp_alerts": [expected]})
        self.promtool(node, queries, alerts)
