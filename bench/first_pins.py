"""Times the first pins of a process that sets no option, beside stock PyTorch. Needs a GPU.

Each figure comes from a fresh process, and the sides take turns. A ratio is stock over pinledger.
"""

import argparse
import importlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
from frameworks import print_row, weight_shapes

MiB, GiB = 1 << 20, 1 << 30
Figures = dict[str, float]


def milliseconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3, result


def available_mib() -> float:
    with open("/proc/meminfo") as lines:
        return next(int(line.split()[1]) / 1024 for line in lines if "MemAvailable" in line)


def time_a_fork() -> tuple[float, float]:
    """Its ms, and the MiB that the node lost to it."""
    reader, writer = os.pipe()
    before, start = available_mib(), time.perf_counter()
    if (child := os.fork()) == 0:
        os._exit(len(os.read(reader, 1)))
    figures = (time.perf_counter() - start) * 1e3, before - available_mib()
    os.write(writer, b"x")
    os.waitpid(child, 0)
    return figures


def large_tensor() -> Figures:
    took, tensor = milliseconds(lambda: torch.empty(4 * GiB, dtype=torch.uint8, pin_memory=True))
    forks = [time_a_fork() for _ in range(5)]
    del tensor
    return {
        "torch.empty of 4 GiB, ms": took,
        "a fork with it pinned, ms": statistics.median(fork[0] for fork in forks),
        # Not a figure for a ratio, and never zero, so that the table can divide by it.
        "the node's memory that the fork took, MiB": max(1, *(fork[1] for fork in forks)),
    }


def offload() -> Figures:
    weights = [torch.empty(shape, dtype=torch.bfloat16, device="cuda") for shape in weight_shapes()]
    took, _ = milliseconds(lambda: [weight.to("cpu", non_blocking=True) for weight in weights])
    return {"offloading 1.7 GiB of weights, ms": took}


def measure(case: Callable[[], Figures], installs: bool) -> Figures:
    torch.zeros(1, device="cuda")
    if installs:
        importlib.import_module("pinledger.torch").install()
    return case()


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    # This process never uses CUDA, so a fork is fresh and saves importing PyTorch again.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(work, *arguments).result()


def compare_copies() -> dict[str, tuple[list[float], list[float]]]:
    """In one process, turn by turn, since a shared machine's bus drifts."""
    size = 256 * MiB
    stock = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    importlib.import_module("pinledger.torch").install()
    ours = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    device = torch.empty(size, dtype=torch.uint8, device="cuda")

    def microseconds(target: Any, source: Any) -> float:
        return 1e3 * milliseconds(lambda: target.copy_(source, non_blocking=True))[0]

    up = [(microseconds(device, stock), microseconds(device, ours)) for _ in range(41)][1:]
    down = [(microseconds(stock, device), microseconds(ours, device)) for _ in range(41)][1:]
    return {
        f"a copy of 256 MiB {way} the GPU, us": ([a for a, _ in pairs], [b for _, b in pairs])
        for way, pairs in (("to", up), ("from", down))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be 1 or more")
    print("| Median of | Stock | pinledger | Ratio | Its range |\n|---|--:|--:|--:|---|")
    for case in (large_tensor, offload):
        runs: dict[bool, list[Figures]] = {False: [], True: []}
        for turn in range(rounds):
            for installs in (False, True) if turn % 2 == 0 else (True, False):
                runs[installs].append(in_new_process(measure, case, installs))
        for name in runs[False][0]:
            print_row(name, *([run[name] for run in runs[side]] for side in (False, True)))
    for name, (stock, ours) in in_new_process(compare_copies).items():
        print_row(name, stock, ours)


if __name__ == "__main__":
    main()
