"""Pins memory that the program already has."""

import ctypes
import sys
from typing import Any

from . import _native


class PinnedRange:
    """Keeps memory pinned and alive until `unpin()`, the end of its `with` block, or its own end.

    `pin()` makes one.
    """

    def __init__(self, memory: object) -> None:
        self._pin: object = _native.pin(_buffer_of(memory))

    def unpin(self) -> None:
        """It can wait for running kernels. A second call does nothing."""
        self._pin = None

    def __enter__(self) -> "PinnedRange":
        return self

    def __exit__(self, *_: object) -> None:
        self.unpin()


def pin(memory: object) -> PinnedRange:
    """Pins a NumPy array, a CPU tensor, an mmap or any other contiguous buffer, with no copy.

    Keep the result: the memory is unpinned when that ends. A tensor's whole storage is pinned, and
    must not be resized meanwhile. Raises TypeError or ValueError for other objects, and Error if
    the memory is pinned already or does not fit the budget.
    """
    return PinnedRange(memory)


def _buffer_of(memory: Any) -> object:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(memory, torch.Tensor):
        return memory
    if memory.device.type != "cpu" or memory.layout != torch.strided:
        raise TypeError(
            f"only a dense tensor on the CPU can be pinned, not {memory.layout} on {memory.device}"
        )
    # PyTorch asks the driver about the start of the storage, and not about the view.
    storage = memory.untyped_storage()
    view: Any = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
    view.storage = storage
    return view
