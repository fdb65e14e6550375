"""Pinned host memory for PyTorch, CuPy and NumPy, with books that are checked against the kernel.

Everything here works on the process's one drop-in pool, and is thread-safe.
"""

import atexit
import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

from . import _native
from ._errors import Error, LeakError, OutOfMemoryError
from ._native import Block
from ._pin import PinnedRange, pin
from ._pool import (
    Audit,
    Stats,
    TagStats,
    audit,
    configure,
    publish,
    reserve,
    reset_peaks,
    stats,
    tags,
    trim,
)
from ._region import Region
from ._scopes import assert_no_leaks, tag
from ._streams import use

__all__ = [
    "Audit",
    "Block",
    "Error",
    "LeakError",
    "OutOfMemoryError",
    "PinnedRange",
    "Region",
    "Stats",
    "TagStats",
    "assert_no_leaks",
    "audit",
    "configure",
    "pin",
    "publish",
    "reserve",
    "reset_peaks",
    "stats",
    "tag",
    "tags",
    "trim",
    "use",
]
__version__ = _native.version()


def _import_adapter(name: str) -> ModuleType:
    if name not in ("cupy", "numpy", "torch"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


if TYPE_CHECKING:
    from . import cupy as cupy
    from . import numpy as numpy
    from . import torch as torch
else:
    # So that `import pinledger` is enough, and yet imports no framework.
    __getattr__ = _import_adapter

_native.start_tracing(os.fsencode(os.path.dirname(__file__) + os.sep))
# Shutdown frees the frames of threads that may still be allocating.
atexit.register(_native.stop_tracing)
