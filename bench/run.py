#!/usr/bin/env python3
"""Runs every benchmark that this machine can, and prints Markdown tables.

It needs a finished build, which scripts/bench makes first.
"""

import argparse
import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

from make_trace import SHAPES

HERE = Path(__file__).resolve().parent
PARTS = ("calls", "traces", "scrape", "frameworks")


def python(*arguments: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def build_torch_peer(folder: Path) -> list[str]:
    """Returns the benchmark's flags for PyTorch, or none if it is missing or has no GPU."""
    if importlib.util.find_spec("torch") is None:
        return []
    found = python(
        "-c",
        "import torch\n"
        "from torch.utils.cpp_extension import CUDA_HOME\n"
        "if torch.cuda.is_available(): print(torch.__path__[0], CUDA_HOME, sep='\\n')",
    )
    if not found:
        return []
    torch, cuda = found.splitlines()
    library = folder / "torch_peer.so"
    flags = ["-O2", "-std=c++20", "-shared", "-fPIC", f"-I{HERE.parent}", "-Wno-interference-size"]
    flags += [
        f"-I{torch}/include",
        f"-I{cuda}/include",
        f"-L{torch}/lib",
        f"-Wl,-rpath,{torch}/lib,--no-as-needed",
    ]
    libraries = ["-lc10", "-lc10_cuda", "-ltorch_cpu", "-ltorch_cuda"]
    source = HERE / "torch/peer.cpp"
    subprocess.run(["c++", str(source), *flags, *libraries, "-o", str(library)], check=True)
    return ["--peer", str(library)]


def make_traces(folder: Path, seeds: int) -> list[str]:
    paths = []
    for shape in SHAPES:
        for seed in range(1, seeds + 1):
            path = folder / f"{shape}.{seed}.csv"
            path.write_text(python(str(HERE / "make_trace.py"), shape, str(seed)))
            paths.append(str(path))
    return paths


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--filter", default=".", help="a regex for CASE/SUBJECT")
    parser.add_argument("--repetitions", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=10, help="traces of each shape")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bench = [str(options.build / "bin/pinledger_bench"), "--filter", options.filter]
        if {"calls", "traces"} & set(options.parts):
            bench += build_torch_peer(folder)
        commands = []
        if "calls" in options.parts:
            commands.append([*bench, "--repetitions", str(options.repetitions)])
        if "traces" in options.parts:
            traces = make_traces(folder, options.seeds)
            commands.append([*bench, "--repetitions", "1", "--merge-seeds", *traces])
        if "scrape" in options.parts:
            commands.append([sys.executable, str(HERE / "scrape.py"), str(options.build)])
        if "frameworks" in options.parts and "--peer" in bench:
            commands.append([sys.executable, str(HERE / "frameworks.py")])
        return max((subprocess.run(command).returncode for command in commands), default=0)


if __name__ == "__main__":
    sys.exit(main())
