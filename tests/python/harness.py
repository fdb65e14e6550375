"""What the Python tests and the install tests share. CTest sets the PINLEDGER_TEST_* variables."""

import ctypes
import functools
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PINLEDGER_TEST_BUILD", SOURCE / "build"))
CUDA_INCLUDE = os.environ.get("PINLEDGER_TEST_CUDA_INCLUDE", "")
CUDART = os.environ.get("PINLEDGER_TEST_CUDART", "")
COMMAND = BUILD / "bin" / "pinledger"
KiB, MiB = 1 << 10, 1 << 20


def require(present, what):
    """Skips the test or the module that lacks something. CI must have it all, so there it fails."""
    if present:
        return
    if os.environ.get("PINLEDGER_TEST_NO_SKIPS"):
        pytest.fail(f"there is no {what}, and PINLEDGER_TEST_NO_SKIPS is set")
    pytest.skip(f"there is no {what}", allow_module_level=True)


def require_module(name):
    require(importlib.util.find_spec(name), f"Python module {name}")
    return importlib.import_module(name)


def environment(**changes):
    """Ours, with these changes. None removes a variable."""
    return {
        key: str(value) for key, value in {**os.environ, **changes}.items() if value is not None
    }


def attempt(*command, cwd=None, **variables):
    return subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=environment(**variables),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=900,
    )


def run(*command, **options):
    """The output of a command that must succeed."""
    result = attempt(*command, **options)
    assert result.returncode == 0, f"{command} ended with {result.returncode}:\n{result.stdout}"
    return result.stdout


def run_python(source, **options):
    return run(sys.executable, "-c", textwrap.dedent(source), **options)


def own_report():
    """What `pinledger report` says of this process. It is shown none of the node's others."""
    with tempfile.TemporaryDirectory() as procfs:
        for name in (str(os.getpid()), "self", "meminfo"):
            Path(procfs, name).symlink_to(f"/proc/{name}")
        return run(COMMAND, "report", "--watch", "0", "--procfs", procfs, "--sysfs", "/sys")


def sum_of(scrape, metric, **labels):
    """The sum of the series that have these labels, or None if there is none."""
    values = [
        float(line.rsplit(" ", 1)[1])
        for line in scrape.splitlines()
        if line.startswith(metric + "{")
        and all(f'{key}="{value}"' in line for key, value in labels.items())
    ]
    return sum(values) if values else None


def code_blocks(page, languages):
    """(line, language, text) for each fenced block of a Markdown page in one of the languages."""
    text = page.read_text()
    fences = re.finditer(r"^([ \t]*)```(\S*)[^\n]*\n(.*?)^\1```", text, re.MULTILINE | re.DOTALL)
    return [
        (text.count("\n", 0, fence.start()) + 1, fence[2], textwrap.dedent(fence[3]))
        for fence in fences
        if fence[2] in languages
    ]


def has_real_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return not hasattr(driver, "test_driver_control") and driver.cuInit(0) == 0


@functools.cache
def runs_on_gpu(framework):
    """False also for a PyTorch without CUDA, or a CuPy without its libraries."""
    probes = {"torch": "torch.ones(1).cuda()", "cupy": "cupy.ones(1) + 1"}
    probe = f"import {framework}; {probes[framework]}"
    return has_real_gpu() and attempt(sys.executable, "-c", probe).returncode == 0
