"""Shows an adapter's blocks to `pinledger run`, which tells at the end whether they piled up."""

import ctypes
import os
from collections.abc import Callable

from ._native import Block

_NOTE = "pinledger_preload_note_block"


def _find_note() -> Callable[[int, int], None] | None:
    process = ctypes.CDLL(None)
    if "PINLEDGER_WATCH_DIR" not in os.environ or not hasattr(process, _NOTE):
        return None
    note = process[_NOTE]
    note.argtypes, note.restype = [ctypes.c_void_p, ctypes.c_size_t], None
    return note


_note = _find_note()


class _NotedBlock:
    def __init__(self, block: Block, note: Callable[[int, int], None]) -> None:
        self.base, self.ptr, self.size = block, block.ptr, block.size
        self._note = note
        note(self.ptr, self.size)

    def __del__(self) -> None:
        self._note(self.ptr, 0)


def noted(block: Block) -> Block | _NotedBlock:
    """The block, or under `pinledger run` an owner of it that has the same `ptr` and `size`."""
    return _NotedBlock(block, _note) if _note and block.size > 0 else block
