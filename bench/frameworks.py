"""Compares the pinned memory of PyTorch and CuPy with pinledger in its place. Needs a GPU.

A ratio is stock over pinledger, so above 1 pinledger is faster or smaller. Each workload runs in a
fresh process, and the two allocators take turns. Single calls take 25 turns in one process, since
processes differ by more than the allocators do. Pinned bytes are the kernel's figure for the
process's cudaHostAlloc mappings, less those of the context, or the pool's peak if that is higher.
"""

import argparse
import ctypes
import importlib
import multiprocessing
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import cupy
import numpy
import torch

MiB = 1 << 20
SIDES = ("stock", "pinledger")
Figures = dict[str, float]


class PinnedBytes:
    """The peak of the shared anonymous mappings that were made after it was."""

    def __init__(self) -> None:
        self._start = self._now()
        self.peak_mib = 0.0

    def look(self) -> None:
        self.peak_mib = max(self.peak_mib, (self._now() - self._start) / MiB)

    @staticmethod
    def _now() -> int:
        lines = Path("/proc/self/maps").read_text().splitlines()
        ranges = (line.split()[0].split("-") for line in lines if "/dev/zero" in line)
        return sum(int(end, 16) - int(begin, 16) for begin, end in ranges)


def install_pinledger() -> None:
    for framework in ("torch", "cupy"):
        importlib.import_module(f"pinledger.{framework}").install()


def torch_allocator_in_use() -> Callable[[], None]:
    """Returns what puts it back. PyTorch has the calls for that only in C++."""
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib/libtorch_cpu.so"))
    get = library["_ZN2at16getHostAllocatorEN3c1010DeviceTypeE"]
    put = library["_ZN2at16setHostAllocatorEN3c1010DeviceTypeEPNS_13HostAllocatorEh"]
    get.restype = ctypes.c_void_p
    cuda, priority = 1, 1
    return partial(put, cuda, ctypes.c_void_p(get(cuda)), priority)


def nanoseconds_per_call(call: Callable[[], object], calls: int) -> float:
    call()  # it may have to pin
    start = time.perf_counter_ns()
    for _ in range(calls):
        call()
    nanoseconds = (time.perf_counter_ns() - start) / calls
    torch.cuda.synchronize()
    return nanoseconds


def single_calls() -> dict[str, Figures]:
    target = torch.empty(1024, device="cuda")
    empty = partial(torch.empty, pin_memory=True)
    calls: dict[str, tuple[Callable[[], object], int]] = {
        "torch.empty, 4 KiB, ns": (partial(empty, 1024), 10_000),
        "torch.empty, 4 MiB, ns": (partial(empty, MiB), 10_000),
        "torch.empty and a copy, 4 KiB, ns": (
            lambda: target.copy_(empty(1024), non_blocking=True),
            1000,
        ),
        "CuPy, allocate 4 KiB, ns": (partial(cupy.cuda.alloc_pinned_memory, 4096), 10_000),
    }
    back_to_stock = torch_allocator_in_use()
    install_pinledger()
    back_to_ours = torch_allocator_in_use()
    times: dict[tuple[str, str], list[float]] = defaultdict(list)

    def take_turn(side: str) -> None:
        for name, (call, count) in calls.items():
            times[side, name].append(nanoseconds_per_call(call, count))

    for _ in range(25):
        back_to_stock()
        cupy.cuda.set_pinned_memory_allocator(cupy.get_default_pinned_memory_pool().malloc)
        take_turn("stock")
        back_to_ours()
        importlib.import_module("pinledger.cupy").install()
        take_turn("pinledger")
    return {side: {name: statistics.median(times[side, name]) for name in calls} for side in SIDES}


class Sequences:
    """Batches of 4 to 48 MiB, as padded sequences of varying length give."""

    def __len__(self) -> int:
        return 150

    def __getitem__(self, index: int) -> Any:
        return torch.ones(32, random.Random(index).randint(128, 1536), 256)


def load_batches(name: str, step_seconds: float) -> Figures:
    sequences: Any = Sequences()
    loader = torch.utils.data.DataLoader(
        sequences, batch_size=None, num_workers=4, pin_memory=True, multiprocessing_context="fork"
    )
    total = torch.ones(MiB, device="cuda").sum()
    pinned, start = PinnedBytes(), time.perf_counter()
    for batch in loader:
        total += batch.cuda(non_blocking=True).sum()
        pinned.look()
        time.sleep(step_seconds)
    torch.cuda.synchronize()
    return {
        f"{name}, ms": (time.perf_counter() - start) * 1e3,
        f"{name}, peak pinned MiB": pinned.peak_mib,
    }


def data_loader() -> Figures:
    """The loop waits for the workers, so few batches are pinned at once."""
    return load_batches("DataLoader", 0)


def training() -> Figures:
    """The workers wait for the loop, so the loader's queue is full."""
    return load_batches("DataLoader before a step of 40 ms", 0.04)


def weight_shapes() -> Iterator[tuple[int, int]]:
    """Four layers of a decoder with the shapes of Qwen2-7B."""
    hidden, keys, intermediate = 3584, 512, 18944
    for _ in range(4):
        yield from [(hidden, hidden), (keys, hidden)] * 2
        yield from [(intermediate, hidden)] * 3


def offload() -> Figures:
    weights = [torch.empty(shape, dtype=torch.bfloat16, device="cuda") for shape in weight_shapes()]
    pinned, times = PinnedBytes(), []
    for _ in range(4):
        start = time.perf_counter()
        on_host = [weight.to("cpu", non_blocking=True) for weight in weights]
        for weight in weights:
            weight.copy_(on_host.pop(0), non_blocking=True)
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3)
        pinned.look()
    return {
        "offload and reload, first, ms": times[0],
        "offload and reload, later, ms": statistics.median(times[1:]),
        "offload and reload, peak pinned MiB": pinned.peak_mib,
    }


def optimizer_offload() -> Figures:
    """The loop asks for blocks while the copies from the last ones are still queued."""
    model = torch.nn.Sequential(*(torch.nn.Linear(3072, 3072, device="cuda") for _ in range(10)))
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(2048, 3072, device="cuda")

    def move_state(device: str) -> None:
        for state in optimizer.state.values():
            for name in ("exp_avg", "exp_avg_sq"):
                state[name] = state[name].to(device, non_blocking=True)

    pinned, times = PinnedBytes(), []
    for _ in range(8):
        start = time.perf_counter()
        model(batch).sum().backward()
        move_state("cuda")
        optimizer.step()
        optimizer.zero_grad()
        move_state("cpu")
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3)
        pinned.look()
    return {
        "optimizer offload, a later step, ms": statistics.median(times[2:]),
        "optimizer offload, peak pinned MiB": pinned.peak_mib,
    }


def cupy_uploads() -> Figures:
    source, sizes = numpy.ones(48 * MiB, "uint8"), random.Random(1)
    cupy.empty(source.size, "uint8")
    pinned, start = PinnedBytes(), time.perf_counter()
    for _ in range(100):
        cupy.asarray(source[: sizes.randint(4 * MiB, source.size)])
        pinned.look()
    cupy.cuda.Device().synchronize()
    return {
        "CuPy, uploads of varying size, ms": (time.perf_counter() - start) * 1e3,
        "CuPy, uploads, peak pinned MiB": pinned.peak_mib,
    }


WORKLOADS = {
    case.__name__: case
    for case in (data_loader, training, offload, optimizer_offload, cupy_uploads)
}
CASES = [single_calls.__name__, *WORKLOADS]


def measure(case: str, side: str) -> dict[str, Figures]:
    torch.zeros(1, device="cuda")
    if case not in WORKLOADS:
        return single_calls()
    if side == "pinledger":
        install_pinledger()
    figures = WORKLOADS[case]()
    if side == "pinledger":
        # It can shrink between two looks, which the stock allocators never do.
        peak_mib = importlib.import_module("pinledger").stats().peak_reserved_bytes / MiB
        figures |= {name: max(seen, peak_mib) for name, seen in figures.items() if "MiB" in name}
    return {side: figures}


def measure_in_new_process(case: str, side: str = "both") -> dict[str, Figures]:
    # This process never uses CUDA, so a fork is fresh and saves importing the frameworks again.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(measure, case, side).result()


def measure_round(case: str, turn: int) -> dict[str, Figures]:
    if case not in WORKLOADS:
        return measure_in_new_process(case)
    first, second = SIDES if turn % 2 == 0 else reversed(SIDES)
    return measure_in_new_process(case, first) | measure_in_new_process(case, second)


def print_row(name: str, stock: list[float], ours: list[float]) -> None:
    ratios = [left / right for left, right in zip(stock, ours, strict=True)]
    print(
        f"| {name} | {statistics.median(stock):,.0f} | {statistics.median(ours):,.0f} "
        f"| {statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--case", action="append", choices=CASES, help="all, if none is given")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    print(f"PyTorch {torch.__version__}, CuPy {cupy.__version__}, {arguments.rounds} rounds\n")
    print(
        "| Median of | Stock | pinledger | Ratio | Its range |\n|---|--:|--:|--:|---|", flush=True
    )
    for case in arguments.case or CASES:
        rounds = [measure_round(case, turn) for turn in range(arguments.rounds)]
        for name in rounds[0]["stock"]:
            stock, ours = ([run[side][name] for run in rounds] for side in SIDES)
            print_row(name, stock, ours)


if __name__ == "__main__":
    main()
