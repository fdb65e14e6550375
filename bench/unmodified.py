"""Times unmodified programs alone, under `pinledger run`, and with --pool. Needs a GPU.

Each figure is the median over fresh processes, and the sides take turns. A ratio is plain over
pinledger. Programs whose framework is missing are left out.
"""

import argparse
import importlib.util
import re
import statistics
import subprocess
import sys
from pathlib import Path

TIMED = """
import time
{prepare}
start = time.perf_counter()
{work}
print("milliseconds", (time.perf_counter() - start) * 1e3)
"""

TRAINING = """
import torch
layers = [torch.nn.Linear(2048, 2048) for _ in range(8)]
model, rows = torch.nn.Sequential(*layers).cuda(), torch.randn(1024, 2048)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
def train(steps):
    for _ in range(steps):
        optimizer.zero_grad()
        model(rows.pin_memory().cuda(non_blocking=True)).square().mean().backward()
        optimizer.step()
    torch.cuda.synchronize()
train(50)
"""

TORCH = "import torch; torch.ones(1).cuda()"

# The name, the framework, what is not timed, and what is.
SCRIPTS = [
    ("PyTorch pins 4 GiB", "torch", TORCH, "kept = torch.empty(1 << 30, pin_memory=True)"),
    (
        "CuPy pins 4 GiB",
        "cupy",
        "import cupy; cupy.ones(1)",
        "kept = cupy.cuda.alloc_pinned_memory(4 << 30)",
    ),
    (
        "Numba pins 4 GiB",
        "numba",
        "from numba import cuda; cuda.current_context()",
        "kept = cuda.pinned_array(4 << 30, 'uint8')",
    ),
    (
        "Registering 4 GiB",
        "torch",
        f"{TORCH}; own = torch.empty(1 << 30)",
        "assert int(torch.cuda.cudart().cudaHostRegister(own.data_ptr(), 4 << 30, 0)) == 0",
    ),
    ("500 training steps", "torch", TRAINING, "train(500)"),
]


def milliseconds(command: list[str]) -> float:
    result = subprocess.run(command, capture_output=True, text=True)
    found = re.search(r"^milliseconds (\S+)", result.stdout, re.MULTILINE)
    if result.returncode != 0 or found is None:
        raise SystemExit(f"{command} ended with {result.returncode}:\n{result.stderr}")
    return float(found[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    run = [str(options.build / "bin/pinledger"), "run"]
    sides: list[list[str]] = [[], [*run, "--"], [*run, "--pool", "--"]]
    programs = {"staging_loop_cuda": [str(options.build / "bin/staging_loop_cuda")]}
    for name, framework, prepare, work in SCRIPTS:
        if importlib.util.find_spec(framework):
            programs[name] = [sys.executable, "-c", TIMED.format(prepare=prepare, work=work)]

    print("| ms | plain | `run` | ratio | `run --pool` | ratio |\n|---|---|---|---|---|---|")
    for name, program in programs.items():
        rounds = [[milliseconds(side + program) for side in sides] for _ in range(options.rounds)]
        plain, *ours = (statistics.median(times) for times in zip(*rounds, strict=True))
        cells = " | ".join(f"{time:.1f} | {plain / time:.3f}" for time in ours)
        print(f"| {name} | {plain:.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
