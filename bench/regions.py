"""Times the pinning of one large range, by CUDA and as a pinledger.Region. Needs a GPU.

Each figure comes from a fresh process. Meanwhile another thread makes small copies, with a pause of
0.2 ms between two, and the slowest shows how long the pin froze it.
"""

import argparse
import importlib
import mmap
import statistics
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy
import torch
from cupy.cuda import runtime
from first_pins import GiB, MiB, in_new_process, milliseconds


def host_alloc(size: int) -> Any:
    return runtime.hostAlloc(size, runtime.hostAllocPortable)


def map_and_register(size: int) -> Any:
    memory = numpy.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), "uint8")
    runtime.hostRegister(memory.ctypes.data, size, runtime.hostAllocPortable)
    return memory


def map_and_pin(size: int) -> Any:
    return importlib.import_module("pinledger").pin(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))


def region(**options: Any) -> Callable[[int], Any]:
    return lambda size: importlib.import_module("pinledger").Region(size, **options)


WAYS: dict[str, Callable[[int], Any]] = {
    "cudaHostAlloc": host_alloc,
    "mmap and cudaHostRegister": map_and_register,
    "mmap and pinledger.pin": map_and_pin,
    "Region": region(),
    "Region with a stride": region(stride=2 * MiB),
    "Region with a stride and a name": region(stride=2 * MiB, name="bench"),
}


def measure(way: str, size: int) -> tuple[float, float]:
    """The ms of the pin, and of the other thread's slowest copy."""
    importlib.import_module("pinledger").stats()
    source, target = torch.empty(1024, pin_memory=True), torch.empty(1024, device="cuda")
    copies: list[float] = []
    done = threading.Event()

    def copy_on() -> None:
        while not done.wait(0.0002):
            copies.append(milliseconds(lambda: target.copy_(source, non_blocking=True))[0])

    copier = threading.Thread(target=copy_on)
    copier.start()
    while len(copies) < 10:
        time.sleep(0.001)
    warm = len(copies)
    took, memory = milliseconds(lambda: WAYS[way](size))
    done.set()
    copier.join()
    del memory
    return took, max(copies[warm:], default=0)


def describe(values: list[float]) -> str:
    return f"{statistics.median(values):,.1f} ({min(values):,.1f} to {max(values):,.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--way", action="append", choices=WAYS, help="all, if none is given")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.gib < 1:
        parser.error("--rounds and --gib must be 1 or more")
    runs: dict[str, list[tuple[float, float]]] = {way: [] for way in arguments.way or WAYS}
    for _ in range(arguments.rounds):
        for way, figures in runs.items():
            figures.append(in_new_process(measure, way, arguments.gib * GiB))
    print(f"| {arguments.gib} GiB | Pinning, ms | Slowest copy, ms |\n|---|--:|--:|")
    for way, figures in runs.items():
        pins, copies = (describe(list(column)) for column in zip(*figures, strict=True))
        print(f"| {way} | {pins} | {copies} |")


if __name__ == "__main__":
    main()
