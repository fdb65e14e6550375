"""Makes a DataLoader's pinned batches name the loop that receives them.

PyTorch pins a batch on a thread of its own, whose stack has no line of the user's.
"""

import functools
import os
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from types import FrameType
from typing import Any

import torch
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from . import _native

# So that a batch with very many parts does not slow the loop.
_MOST_PARTS = 1024


@functools.cache
def name_receivers() -> None:
    """Applies to the loaders that start from now on. A second call does nothing."""
    make_loader = DataLoader.__init__
    start_epoch = _BaseDataLoaderIter.__init__
    take_batch = _BaseDataLoaderIter.__next__

    @functools.wraps(make_loader)
    def make_and_note_line(loader: Any, *arguments: Any, **keywords: Any) -> None:
        make_loader(loader, *arguments, **keywords)
        loader._pinledger_made_at = _users_line()

    @functools.wraps(start_epoch)
    def start_and_note_loader(batches: Any, loader: Any, *arguments: Any, **keywords: Any) -> None:
        start_epoch(batches, loader, *arguments, **keywords)
        name = f"{type(loader).__name__}({type(loader.dataset).__name__})".encode()
        made_at = getattr(loader, "_pinledger_made_at", None) or _users_line()
        batches._pinledger_producer = (name, *made_at) if loader.pin_memory else None

    @functools.wraps(take_batch)
    def take_and_note_receiver(batches: Any) -> Any:
        batch = take_batch(batches)
        if producer := getattr(batches, "_pinledger_producer", None):
            for address in _addresses_in(batch):
                _native.note_receiver(address, *producer)
        return batch

    DataLoader.__init__ = make_and_note_line
    _BaseDataLoaderIter.__init__ = start_and_note_loader
    _BaseDataLoaderIter.__next__ = take_and_note_receiver


def _users_line() -> tuple[bytes, int]:
    """The innermost caller outside the installed packages, or else the innermost."""
    innermost = sys._getframe(2)
    frame: FrameType | None = innermost
    while frame is not None and _is_library(frame.f_code.co_filename):
        frame = frame.f_back
    frame = frame or innermost
    return os.fsencode(frame.f_code.co_filename), frame.f_lineno or 0


def _is_library(file: str) -> bool:
    return file == __file__ or "-packages/" in file or "/lib/python3" in file


def _addresses_in(batch: object) -> Iterator[int]:
    """Looks where PyTorch's own pinning does, and into batches that pin themselves."""
    waiting = deque([batch])
    for _ in range(_MOST_PARTS):
        if not waiting:
            return
        part = waiting.popleft()
        room = max(_MOST_PARTS - len(waiting), 0)
        if isinstance(part, torch.Tensor):
            try:
                yield part.untyped_storage().data_ptr()
            except RuntimeError:  # it has no storage of its own, as a sparse tensor has none
                continue
        elif isinstance(part, Mapping):
            waiting.extend(islice(part.values(), room))
        elif isinstance(part, Sequence) and not isinstance(part, (str, bytes)):
            waiting.extend(islice(part, room))
        elif hasattr(part, "pin_memory"):
            waiting.extend(islice(getattr(part, "__dict__", {}).values(), room))
