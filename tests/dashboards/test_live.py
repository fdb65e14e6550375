"""Real programs, the exporter, Prometheus and Alertmanager, from a leak to its webhook."""

import os
import re
import time
import unittest
from contextlib import closing

from project import BUILD, dashboards, panels_of, rule_groups
from rig.programs import Programs
from rig.stack import running_stack
from rig.story import our_alerts, work_until

NODES_PID_NAMESPACE = "pid:[4026531836]"


class Live(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.stack = cls.enterClassContext(running_stack(BUILD))
        cls.programs = cls.enterClassContext(closing(Programs(BUILD, cls.stack.folder)))
        work_until("firing", cls.stack, cls.programs)
        cls.while_firing = time.time()
        cls.heard_while_firing = our_alerts(cls.stack, cls.programs)
        cls.programs.cure()
        work_until("resolved", cls.stack, cls.programs)

    def query(self, expr):
        return self.stack.ask("query", {"query": expr, "time": self.while_firing})["result"]

    def firing(self, name):
        heard = [a for a in self.heard_while_firing if a["labels"]["alertname"] == name]
        self.assertEqual(heard[-1]["status"], "firing")
        self.assertEqual(heard[-1]["labels"]["instance"], self.stack.exporter)
        return heard[-1]

    def test_the_unreleased_alert_names_the_process_and_the_size(self):
        alert = self.firing("PinledgerMemoryUnreleased")
        self.assertEqual(alert["labels"]["process"], self.programs.two_gpus.name)
        expected = f"{alert['labels']['workload']} on {self.stack.exporter} has 1GiB unreleased"
        self.assertIn(expected, alert["annotations"]["description"])

    def test_the_leak_alert_names_the_process_and_the_tag(self):
        alert = self.firing("PinledgerTagLeaking")
        self.assertEqual(alert["labels"]["process"], self.programs.leaker.name)
        self.assertEqual(alert["labels"]["tag"], "loader")
        self.assertRegex(alert["annotations"]["description"], r"leaked [\d.]+[MG]iB from \S+")

    def test_both_resolve_and_nothing_else_fires(self):
        last = {}
        for alert in our_alerts(self.stack, self.programs):
            labels = alert["labels"]
            last[labels["alertname"], labels["process"], labels.get("tag")] = alert["status"]
        expected = {
            ("PinledgerMemoryUnreleased", self.programs.two_gpus.name, None): "resolved",
            ("PinledgerTagLeaking", self.programs.leaker.name, "loader"): "resolved",
        }
        self.assertEqual(last, expected)

    def test_the_healthy_program_was_watched_and_had_aged_memory(self):
        labels = f'leak="aged", process="{self.programs.healthy.name}"'
        series = f"workload:pinledger_leak_bytes:sum{{{labels}}}"
        aged = self.query(f"max_over_time({series}[5m]) > 0")
        self.assertEqual({each["metric"].get("tag") for each in aged}, {"weights", "loader"})

    def test_every_rule_evaluates(self):
        groups = self.stack.ask("rules", {})["groups"]
        health = [(r["health"], r.get("lastError")) for group in groups for r in group["rules"]]
        self.assertEqual(health, [("ok", None)] * sum(len(g["rules"]) for g in rule_groups()))

    def choices(self, dashboard):
        """As Grafana would fill the variables in, for an operator who looks at the leaker."""
        leaker = self.firing("PinledgerTagLeaking")["labels"]
        chosen = {"__rate_interval": "20s"}
        for variable in dashboard["templating"]["list"][1:]:
            query = re.fullmatch(r"label_values\((.*), (\w+)\)", fill(variable["query"], chosen))
            series = self.query(query[1])
            self.assertTrue(series, query[0])
            offered = {each["metric"].get(query[2], "") for each in series}
            if variable["includeAll"]:
                chosen[variable["name"]] = variable.get("allValue", "|".join(offered))
            else:
                self.assertIn(leaker[variable["name"]], offered)
                chosen[variable["name"]] = leaker[variable["name"]]
        return chosen

    def exporters_view(self):
        """The figures that tell why the exporter left a metric out."""
        names = "ledgers_skipped|node_cuda_processes|source_readable|unreadable_processes"
        series = self.query(f'{{__name__=~"pinledger_({names}|untracked_bytes)"}}')
        return "".join(f"\n{each['metric']} {each['value'][1]}" for each in series)

    def test_every_query_of_the_dashboards_returns_data(self):
        in_container = os.readlink("/proc/self/ns/pid") != NODES_PID_NAMESPACE
        is_blind = in_container or self.query("pinledger_unreadable_processes > 0")
        view = self.exporters_view()
        for dashboard in dashboards():
            chosen = self.choices(dashboard)
            for panel in panels_of(dashboard):
                for target in panel["targets"]:
                    with self.subTest(dashboard["uid"], panel=panel["title"], expr=target["expr"]):
                        if is_blind and "unattributed" in target["expr"]:
                            self.skipTest("it needs to read every process of the node")
                        self.assertTrue(self.query(fill(target["expr"], chosen)), view)

    def test_the_first_panel_shows_the_ledger_and_the_kernel_agreeing(self):
        chosen = {"instance": self.stack.exporter, "pid": str(self.programs.two_gpus.pid)}
        targets = dashboards()[1]["panels"][0]["targets"]
        values = [self.query(fill(target["expr"], chosen))[0]["value"][1] for target in targets]
        self.assertEqual(values, [str(2**30)] * 3)


def fill(text, variables):
    return re.sub(r"\$(\w+)", lambda name: variables[name[1]], text)
