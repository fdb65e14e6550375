"""Each alert, at its shipped thresholds, on what it is for."""

from simulated_node import TARGET, GiB, MiB, Node, RuleTest, at, crash_loop, ramp, sawtooth

NODE_WARNING = TARGET | {"severity": "warning"}
WARNING = NODE_WARNING | {"workload": "trainer", "process": "python"}
NODE_CRITICAL = TARGET | {"severity": "critical"}
CRITICAL = NODE_CRITICAL | {"workload": "trainer", "process": "python", "pool": "main"}
POD = {"namespace": "research", "pod": "trainer", "container": "main"}


def leak(minute):
    return GiB + 8 * MiB * minute


def one_percent_a_minute(minute):
    return min(60 + minute, 100) * GiB


class Unreleased(RuleTest):
    def test_a_driver_keeps_a_slab_until_the_process_ends(self):
        self.assert_fires(
            Node(60).process(alive=range(40), unreleased=ramp(GiB, 1, start=4)),
            "PinledgerMemoryUnreleased",
            after=14,
            by=14,
            until=49,
            gone_by=51,
            labels=WARNING,
            text=(
                "Freed pinned memory is still held by the kernel.",
                "trainer on gpu-7 has 1GiB unreleased in its process python. "
                "The driver or a forked child keeps it.",
            ),
        )

    def test_a_crash_loop_of_five_minute_lives(self):
        node = Node(90)
        for life in crash_loop(life=5, gap=5, minutes=90):
            node.process(**life, unreleased=ramp(GiB, 1))
        self.assert_fires(node, "PinledgerMemoryUnreleased", after=10, by=25)


class LineLeaking(RuleTest):
    def test_a_verdict_that_lasts_names_the_line_and_the_time_left(self):
        self.assert_fires(
            Node(60).process().verdict(GiB, leaking=range(10, 40)),
            "PinledgerTagLeaking",
            after=24,
            by=24,
            until=49,
            gone_by=51,
            labels=WARNING | {"pool": "main", "tag": "loader", "line": "train.py:42"},
            text=(
                "A tag's blocks are not being freed.",
                "trainer on gpu-7 has leaked 1GiB from train.py:42 in tag loader (process python, "
                "pool main). At this pace it hits its budget or its memory limit in 1d 0h 0m 0s.",
            ),
        )

    def test_a_watched_program_has_no_pool(self):
        self.assert_fires(
            Node(20).process().verdict(GiB, pool=""),
            "PinledgerTagLeaking",
            after=14,
            by=14,
            labels=WARNING | {"tag": "loader", "line": "train.py:42"},
            text=(
                "A tag's blocks are not being freed.",
                "trainer on gpu-7 has leaked 1GiB from train.py:42 in tag loader (process python). "
                "At this pace it hits its budget or its memory limit in 1d 0h 0m 0s.",
            ),
        )

    def test_with_under_an_hour_left_it_takes_three_steps(self):
        node = Node(20).process().verdict(GiB, leaking=range(2, 21), seconds_left=3000)
        self.assert_fires(node, "PinledgerTagLeaking", after=4, by=4)

    def test_the_growth_of_its_tag_raises_no_second_alert(self):
        node = Node(130).process(live=leak).verdict(GiB)
        self.assert_fires(node, "PinledgerTagLeaking", after=14, by=14)

    def test_a_crash_loop_does_not_resolve_it(self):
        node = Node(150)
        for life in crash_loop(life=45, gap=5, minutes=150):
            leaking = range(life["alive"].start + 10, life["alive"].stop)
            node.process(**life).verdict(GiB, **life, leaking=leaking)
        self.assert_fires(node, "PinledgerTagLeaking", after=24, by=24)

    def test_a_restart_with_a_fix_resolves_it_after_probation(self):
        node = Node(80).process(alive=range(30)).verdict(GiB, alive=range(30))
        node.process(pid=101, alive=range(32, 81))
        self.assert_fires(node, "PinledgerTagLeaking", after=14, by=14, until=65, gone_by=72)

    def test_a_verdict_that_was_taken_back_does_not_return_at_a_restart(self):
        node = Node(60).process(alive=range(35)).verdict(GiB, alive=range(35), leaking=range(20))
        node.process(pid=101, alive=range(36, 61))
        self.assert_fires(node, "PinledgerTagLeaking", after=14, by=14, gone_by=40)


class TagLeaking(RuleTest):
    """Pools of older releases give no verdict."""

    def test_a_steady_leak_that_stops(self):
        self.assert_fires(
            Node(200).process(live=lambda minute: leak(min(minute, 150))),
            "PinledgerTagLeaking",
            after=60,
            by=106,
            until=160,
            gone_by=180,
            labels=WARNING | {"pool": "main", "tag": "loader"},
            text=(
                "A tag's blocks are not being freed.",
                "trainer on gpu-7 has grown steadily to 1.75GiB of aged memory in tag loader "
                "(process python, pool main).",
            ),
        )

    def test_a_leak_under_a_sawtooth(self):
        node = Node(200).process(aged=lambda m: leak(m) + at(sawtooth(0, 2 * GiB, 7), m))
        self.assert_fires(node, "PinledgerTagLeaking", after=60, by=100)

    def test_one_block_every_quarter_of_an_hour(self):
        node = Node(240).process(aged=lambda minute: minute // 15 * 256 * MiB)
        self.assert_fires(node, "PinledgerTagLeaking", after=60, by=100)

    def test_one_block_every_hour(self):
        node = Node(780).process(aged=lambda minute: minute // 60 * 16 * MiB)
        self.assert_fires(node, "PinledgerTagLeaking", after=480, by=720)

    def test_one_rank_of_eight(self):
        node = Node(120).process(live=leak)
        for pid in range(1, 8):
            node.process(pid=pid, live=20 * GiB)
        self.assert_fires(node, "PinledgerTagLeaking", after=60, by=110)

    def test_a_crash_loop_does_not_resolve_it(self):
        node = Node(380)
        for life in crash_loop(life=125, gap=5, minutes=380):
            node.process(**life, live=leak)
        self.assert_fires(node, "PinledgerTagLeaking", after=60, by=110)

    def test_a_restart_with_a_fix_resolves_it_after_probation(self):
        node = Node(240).process(alive=range(120), live=leak)
        node.process(pid=101, alive=range(122, 241))
        self.assert_fires(node, "PinledgerTagLeaking", after=60, by=110, until=215, gone_by=235)

    def test_the_end_of_the_workload_resolves_it(self):
        node = Node(135).process(alive=range(120), live=leak)
        self.assert_fires(node, "PinledgerTagLeaking", after=60, by=110, gone_by=131)


class Untracked(RuleTest):
    def test_another_library_leaks(self):
        self.assert_fires(
            Node(120).process(untracked=leak),
            "PinledgerUntrackedGrowing",
            after=60,
            by=96,
            labels=WARNING,
            text=(
                "Memory pinned outside any pool keeps growing.",
                "trainer on gpu-7 has grown steadily to about 1.75GiB of untracked memory in its "
                "process python.",
            ),
        )


class PinsOutliveProcesses(RuleTest):
    def test_pins_remain_after_the_last_job(self):
        node = Node(
            60,
            node_cuda_processes=lambda minute: minute < 20,
            node_unattributed_bytes=lambda minute: 8 * GiB * (minute < 50),
        )
        self.assert_fires(
            node.process(alive=range(20)),
            "PinledgerPinsOutliveProcesses",
            after=35,
            by=35,
            until=49,
            gone_by=50,
            labels=NODE_WARNING,
            text=(
                "Memory is pinned on a node with no CUDA process.",
                "gpu-7 has about 8GiB of unattributed pins and no CUDA process. "
                "The last workload there was trainer.",
            ),
        )


class Limits(RuleTest):
    BUDGET = "A budget of pinned memory is nearly spent, and use is rising."

    def test_a_budget(self):
        self.assert_fires(
            Node(45).process(live=one_percent_a_minute, budget=100 * GiB),
            "PinledgerBudgetRunningOut",
            after=33,
            by=36,
            labels=CRITICAL | {"limit": "budget"},
            text=(
                self.BUDGET,
                "trainer on gpu-7 has 4GiB left in the budget of pool main (process python), "
                "and use is rising. Allocations will fail when it is spent.",
            ),
        )

    def test_a_budget_that_the_ranks_share(self):
        node = Node(45)
        for pid in range(4):
            node.process(pid, live=lambda m: one_percent_a_minute(m) / 4, group_budget=100 * GiB)
        self.assert_fires(
            node,
            "PinledgerBudgetRunningOut",
            after=33,
            by=36,
            labels=NODE_CRITICAL
            | {"workload": "trainer", "limit": "group_budget", "group": "ranks"},
            text=(
                self.BUDGET,
                "trainer on gpu-7 has 4GiB left in the budget of group ranks, "
                "and use is rising. Allocations will fail when it is spent.",
            ),
        )

    def test_unreleased_memory_spends_the_budget(self):
        node = Node(8).process(live=88 * GiB, unreleased=ramp(10 * GiB, 10), budget=100 * GiB)
        self.assert_fires(node, "PinledgerBudgetRunningOut", after=5, by=8)

    def test_free_slabs_that_a_child_maps_spend_the_budget(self):
        mapped = ramp(10 * GiB, 10)
        for budget in ("budget", "group_budget"):
            with self.subTest(budget):
                figures = {"live": 88 * GiB, "free": mapped, "inherited": mapped, budget: 100 * GiB}
                self.assert_fires(
                    Node(8).process(**figures), "PinledgerBudgetRunningOut", after=5, by=8
                )

    def test_a_cgroup_whose_room_goes_to_what_its_own_figures_do_not_show(self):
        node = Node(8).process().cgroup(100 * GiB, pinned=GiB, room=lambda m: (12 - m) * GiB)
        self.assert_fires(node, "PinledgerMemoryLimitRunningOut", after=5, by=8)

    def test_the_numa_node_to_which_a_process_is_bound(self):
        node = Node(8).process()
        node.add("pinledger_numa_memory_bytes", 100 * GiB, numa_nodes="1")
        node.add("pinledger_numa_room_bytes", lambda m: (12 - m) * GiB, numa_nodes="1")
        self.assert_fires(
            node,
            "PinledgerNodeMemoryRunningOut",
            after=5,
            by=8,
            labels=NODE_CRITICAL | {"limit": "numa", "numa_nodes": "1"},
            text=(
                "A node with CUDA processes is nearly out of memory, and use is rising.",
                "gpu-7 has 4GiB of memory left on NUMA node 1, to which a CUDA process is bound, "
                "and use is rising. Its largest CUDA workload is trainer, with 1GiB.",
            ),
        )

    def test_a_slow_approach_pages_an_hour_before_the_limit(self):
        node = Node(190).process(live=lambda m: (90 + m / 20) * GiB, aged=0, budget=100 * GiB)
        self.assert_fires(node, "PinledgerBudgetRunningOut", after=135, by=150)

    def test_a_container_that_ordinary_memory_fills(self):
        node = Node(45).process()
        node.cgroup(100 * GiB, pinned=GiB, anonymous=lambda m: one_percent_a_minute(m) - GiB)
        self.assert_fires(
            node,
            "PinledgerMemoryLimitRunningOut",
            after=33,
            by=36,
            labels=NODE_CRITICAL | {"workload": "trainer", "limit": "cgroup"},
            text=(
                "A workload is near its memory limit, and use is rising.",
                "trainer on gpu-7 has 4GiB left under its memory limit, and use is rising. "
                "In use: 95GiB anonymous, 1GiB pinned. The limit is that of cgroup /100.",
            ),
        )

    def test_a_container_that_is_killed_at_its_limit_again_and_again(self):
        node = Node(60)
        for life in crash_loop(life=10, gap=4, minutes=60):
            node.process(**life).cgroup(100 * GiB, **life, pinned=lambda m: (90 + m) * GiB)
        self.assert_fires(node, "PinledgerMemoryLimitRunningOut", after=3, by=6)

    def test_a_node(self):
        node = Node(
            45,
            node_memory_bytes=100 * GiB,
            node_available_bytes=lambda minute: 100 * GiB - one_percent_a_minute(minute),
        )
        self.assert_fires(
            node.process(live=50 * GiB).process(pid=101, workload="small"),
            "PinledgerNodeMemoryRunningOut",
            after=33,
            by=36,
            labels=NODE_CRITICAL | {"limit": "node"},
            text=(
                "A node with CUDA processes is nearly out of memory, and use is rising.",
                "gpu-7 has 4GiB of memory left, and use is rising. "
                "Its largest CUDA workload is trainer, with 50GiB.",
            ),
        )


class AllocationsFailing(RuleTest):
    def test_ten_a_minute_for_twenty_minutes(self):
        self.assert_fires(
            Node(45).process(failures=ramp(200, 20, start=10)),
            "PinledgerAllocationsFailing",
            after=15,
            by=15,
            until=40,
            gone_by=42,
            labels=CRITICAL,
            text=(
                "Allocations of pinned memory keep failing.",
                "trainer on gpu-7 had 50 failed allocations in 35m (process python, pool main). "
                "Most were over_budget. It has 1GiB reserved.",
            ),
        )

    def test_a_crash_loop_in_which_each_life_is_scraped_once(self):
        node = Node(90)
        for life in crash_loop(life=1, gap=6, minutes=90):
            node.process(**life, failures=1)
        self.assert_fires(node, "PinledgerAllocationsFailing", after=28, by=28)


class FreesStuck(RuleTest):
    def test_a_stream_hangs(self):
        self.assert_fires(
            Node(45).process(pending=2 * GiB, stall=lambda minute: 60 * minute * (minute < 30)),
            "PinledgerFreesStuck",
            after=11,
            by=11,
            until=39,
            gone_by=41,
            labels=WARNING | {"pool": "main"},
            text=(
                "Freed blocks wait for a stream that does not advance.",
                "trainer on gpu-7 has 2GiB pending, and a stream that has passed no block for over "
                "10m 0s (process python, pool main).",
            ),
        )


class Exporter(RuleTest):
    def assert_blind(self, node, what, words):
        self.assert_fires(
            node,
            "PinledgerExporterBlind",
            after=15,
            by=15,
            labels=NODE_WARNING | {"cannot_read": what},
            text=(
                "The exporter can't see everything on its node.",
                f"The exporter on gpu-7 can't read {words}. A leak there may raise no alert.",
            ),
        )

    def test_processes_that_it_cannot_read(self):
        node = Node(20, unreadable_processes=9)
        self.assert_blind(node, "processes", "9 of its processes")

    def test_a_source_that_it_cannot_read(self):
        node = Node(20)
        node.add("pinledger_source_readable", 0, source="pin_counters")
        self.assert_blind(node, "pin_counters", "the pin_counters")

    def test_ledgers_of_a_newer_library(self):
        node = Node(20)
        node.add("pinledger_ledgers_skipped", 8, reason="newer_version")
        self.assert_blind(node, "ledgers", "8 of its ledgers")

    def test_down(self):
        node = Node(30)
        node.add("up", lambda minute: minute < 5)
        self.assert_fires(
            node,
            "PinledgerExporterDown",
            after=20,
            by=20,
            labels=NODE_WARNING,
            text=(
                "The exporter does not answer.",
                "The exporter on gpu-7 has not answered for 15m. A leak there raises no alert.",
            ),
        )

    def test_absent(self):
        node = Node(30)
        node.series.clear()
        node.add("up", 1, alive=range(5))
        self.assert_fires(
            node,
            "PinledgerExporterAbsent",
            after=20,
            by=20,
            labels={"job": "pinledger", "severity": "warning"},
            text=(
                "Prometheus knows of no exporter.",
                "Prometheus has had no target in the job pinledger for 15m.",
            ),
        )


class Kubernetes(RuleTest):
    def describe(self, node, container_id, alive, replica="a"):
        target = {"job": "kube-state-metrics", "instance": replica}
        labels = POD | {"container_id": f"containerd://{container_id}"}
        node.add("kube_pod_container_info", 1, alive, target, **labels)

    def assert_labelled(self, node, by):
        self.assert_fires(
            node,
            "PinledgerMemoryUnreleased",
            after=9,
            by=by,
            labels=WARNING | POD,
            text=(
                "Freed pinned memory is still held by the kernel.",
                "trainer on gpu-7 has 1GiB unreleased in its process python. "
                "The driver or a forked child keeps it.",
            ),
        )

    def test_two_replicas_of_kube_state_metrics_and_then_none(self):
        node = Node(70).process(unreleased=GiB, container_id="c0", pod_uid="u")
        self.describe(node, "c0", range(20), replica="a")
        self.describe(node, "c0", range(20), replica="b")
        self.assert_labelled(node, by=9)

    def test_a_crash_loop_whose_containers_it_learns_of_late(self):
        node = Node(70)
        for life in crash_loop(life=5, gap=5, minutes=70):
            container_id, alive = f"c{life['pid']}", life["alive"]
            node.process(**life, unreleased=GiB, container_id=container_id, pod_uid="u")
            self.describe(node, container_id, alive[2:] if alive.start else alive)
        self.assert_labelled(node, by=14)
