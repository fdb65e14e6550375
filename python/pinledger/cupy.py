"""Makes CuPy take its pinned memory from pinledger."""

import cupy
from cupy.cuda import PinnedMemoryPointer

from . import _native, _preload, _scopes
from ._errors import OutOfMemoryError
from ._native import Block

__all__ = ["install"]

_CUDA_ERROR_MEMORY_ALLOCATION = 2


def install() -> None:
    """Replaces CuPy's pinned memory pool. Earlier arrays stay valid, and a second call is harmless.

    Raises Error if the pool can't be made.
    """
    _native.make_pool()
    _install_lazily()


def _install_lazily() -> None:
    """Leaves the pool to the first allocation, so that the program may still configure it."""
    cupy.cuda.set_pinned_memory_allocator(_allocate)
    cupy.get_default_pinned_memory_pool().free_all_blocks()
    _scopes.framework_flushes.add(_drop_staging_blocks)


def _allocate(size: int) -> object:
    try:
        return PinnedMemoryPointer(_preload.noted(Block(size)), 0)
    except OutOfMemoryError as shortage:
        # CuPy and its users catch this one.
        error = cupy.cuda.runtime.CUDARuntimeError(_CUDA_ERROR_MEMORY_ALLOCATION)
        error.args = (f"{error}: {shortage}",)
        raise error from shortage


def _drop_staging_blocks() -> None:
    # CuPy keeps the block of a copy until an allocation finds that the copy has ended.
    cupy.cuda.Device().synchronize()
    cupy.cuda.alloc_pinned_memory(0)
