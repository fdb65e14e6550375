"""Gives a PyTorch for CPUs enough of CUDA to pin memory."""

import ctypes
import os
from pathlib import Path

import torch
from harness import run

from pinledger._torch_build import Torch

FOUND = Torch(str(torch.__version__), "", Path(torch.__file__).parent, cxx11_abi=True)


def simulate_cuda():
    library = Path(os.environ["PINLEDGER_CACHE_DIR"], "simulated_cuda.so")
    if not library.exists():
        source = Path(__file__).with_name("simulated_cuda.cpp")
        flags = ["-std=c++20", "-shared", "-fPIC", f"-isystem{FOUND.headers}"]
        flags += [f"-L{FOUND.libraries}", FOUND.release_flag, "-Wl,-soname,libc10_cuda.so"]
        run("c++", source, *flags, "-lc10", "-ltorch_cpu", "-o", library)
    simulated = ctypes.CDLL(str(library))
    simulated.simulate_cuda()
    return simulated


def let_loaders_pin():
    torch.accelerator.is_available = lambda: True
    torch.accelerator.current_accelerator = lambda **_: torch.device("cpu")
    torch.accelerator.current_device_index = lambda: 0
    torch.accelerator.set_device_index = lambda _: None
