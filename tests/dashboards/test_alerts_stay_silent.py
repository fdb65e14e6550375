"""Healthy programs that look like trouble. Each must raise no alert of any name."""

import math
import random

from simulated_node import GiB, MiB, Node, RuleTest, at, crash_loop, ramp, sawtooth

LIMIT = 100 * GiB


def everywhere(minutes, used, lives=({},)):
    """The same shape in a tag, in untracked memory, and against a budget, a cgroup and the node."""
    node = Node(minutes, node_memory_bytes=LIMIT, node_available_bytes=LIMIT)
    for life in lives:
        node.process(**life, live=used, untracked=used, budget=LIMIT, group_budget=LIMIT)
        node.cgroup(LIMIT, **life, pinned=used, room=lambda m: LIMIT - at(used, m))
        node.add("pinledger_node_available_bytes", lambda m: LIMIT - at(used, m), life.get("alive"))
    return node


class Verdicts(RuleTest):
    def test_a_model_that_loads_for_two_minutes(self):
        self.assert_silent(Node(40).process().verdict(GiB, leaking=range(1, 3), seconds_left=600))

    def test_a_cache_that_fills_for_ten_minutes_with_room_to_spare(self):
        self.assert_silent(Node(40).process().verdict(GiB, leaking=range(1, 11)))

    def test_a_tag_that_grows_while_its_pool_finds_no_leak(self):
        self.assert_silent(Node(130).process(live=ramp(2 * GiB, 130)).verdict(0, leaking=()))


class Shapes(RuleTest):
    def test_warm_up_to_95_percent(self):
        self.assert_silent(everywhere(150, ramp(95 * GiB, 15)))

    def test_weights_loaded_once(self):
        self.assert_silent(everywhere(720, ramp(97 * GiB, 1, start=5)))

    def test_a_second_model_loaded_later(self):
        self.assert_silent(everywhere(180, lambda m: (m > 3) * 46 * GiB + (m > 33) * 46 * GiB))

    def test_a_cache_that_fills_for_an_hour_and_stops(self):
        self.assert_silent(everywhere(180, ramp(92 * GiB, 60)))

    def test_a_cache_that_levels_off(self):
        self.assert_silent(everywhere(180, lambda m: 93 * GiB * (1 - math.exp(-m / 20))))

    def test_a_cache_that_levels_off_over_hours(self):
        self.assert_silent(everywhere(720, lambda m: 93 * GiB * (1 - math.exp(-m / 60))))

    def test_a_sawtooth(self):
        for period in (5, 30, 60):
            with self.subTest(period=period):
                self.assert_silent(everywhere(240, sawtooth(10 * GiB, 94 * GiB, period)))

    def test_jitter_near_the_limit(self):
        for seed in range(5):
            with self.subTest(seed=seed):
                generator = random.Random(seed)
                samples = [generator.uniform(94, 96) * GiB for _ in range(91)]
                self.assert_silent(everywhere(90, samples.__getitem__))

    def test_restarts_that_each_warm_up(self):
        for life in (25, 100):
            with self.subTest(life=life):
                lives = crash_loop(life, gap=2, minutes=240)
                self.assert_silent(everywhere(240, ramp(95 * GiB, 10), lives))


class Neighbours(RuleTest):
    def test_eight_ranks_register_one_file(self):
        node = Node(150, node_cuda_processes=8, node_pinned_bytes=8 * 80 * GiB)
        for rank in range(8):
            node.process(rank, range(rank, 151), live=80 * GiB, budget=90 * GiB, cgroup="/100")
        self.assert_silent(node.cgroup(LIMIT, pinned=80 * GiB))

    def test_a_new_worker_every_ten_minutes(self):
        node = Node(150)
        for start in range(0, 150, 10):
            node.process(start, range(start, 151), untracked=GiB)
        self.assert_silent(node)

    def test_steady_rdma_pins_with_no_cuda_process(self):
        node = Node(60, node_cuda_processes=0, node_pinned_bytes=64 * GiB + 40 * MiB)
        node.add("pinledger_node_explained_bytes", 64 * GiB, by="rdma")
        node.add("pinledger_node_unattributed_bytes", 40 * MiB)
        self.assert_silent(node)

    def test_unattributed_pins_of_a_running_job(self):
        self.assert_silent(Node(150, node_unattributed_bytes=ramp(200 * GiB, 150)).process())

    def test_direct_io_on_an_idle_node(self):
        burst = ramp(4 * GiB, 1, start=10)
        self.assert_silent(
            Node(60, node_cuda_processes=0, node_unattributed_bytes=lambda m: burst(m % 20))
        )

    def test_page_cache_fills_the_cgroup(self):
        node = Node(120).process().cgroup(LIMIT, pinned=10 * GiB, cache=ramp(90 * GiB, 100))
        self.assert_silent(node)

    def test_a_node_with_no_cuda_process_fills(self):
        available = ramp(1024 * GiB, 100)
        self.assert_silent(
            Node(100, node_cuda_processes=0, node_available_bytes=lambda m: available(100 - m))
        )


class Moments(RuleTest):
    def test_free_slabs_fill_the_budget(self):
        self.assert_silent(Node(120).process(free=ramp(99 * GiB, 100), budget=LIMIT))

    def test_workers_hold_freed_memory_at_the_end_of_each_epoch(self):
        self.assert_silent(Node(90).process(unreleased=lambda m: 4 * GiB * (m % 10 < 2)))

    def test_a_little_unreleased_memory(self):
        self.assert_silent(Node(30).process(unreleased=4 * MiB))

    def test_a_search_for_the_batch_size_fails_for_three_minutes(self):
        self.assert_silent(Node(60).process(failures=ramp(300, 3, start=2)))

    def test_old_failures_are_not_new_after_gaps_in_the_scrapes(self):
        node = Node(60)
        for life in crash_loop(life=2, gap=2, minutes=60):
            node.process(alive=life["alive"], failures=300)
        self.assert_silent(node)

    def test_a_busy_stream_always_has_blocks_pending(self):
        self.assert_silent(Node(60).process(pending=8 * GiB, stall=sawtooth(0, 240, 5)))

    def test_the_exporter_restarts(self):
        node = Node(40, unreadable_processes=lambda minute: minute % 3 == 0)
        node.add("up", lambda minute: not 5 <= minute < 15)
        self.assert_silent(node)

    def test_the_targets_are_replaced(self):
        node = Node(40)
        node.series.clear()
        node.add("up", 1, alive=range(5))
        node.add("up", 1, alive=range(15, 41), instance="gpu-8")
        self.assert_silent(node)

    def test_a_stray_file_among_the_ledgers(self):
        node = Node(30)
        node.add("pinledger_ledgers_skipped", 1, reason="malformed")
        self.assert_silent(node)
