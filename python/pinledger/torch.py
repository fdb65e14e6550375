"""Makes PyTorch take its pinned memory from pinledger.

`python -m pinledger.torch` builds the adapter ahead of time, which needs no GPU.
"""

import ctypes
import threading
from collections.abc import Callable
from pathlib import Path

import torch

from . import _loaders, _native, _torch_build
from ._errors import Error

__all__ = ["install"]

_installing = threading.Lock()


def install() -> None:
    """Replaces PyTorch's host allocator for the rest of the process. A second call is harmless.

    Call it while no other thread pins memory or captures a graph. Tensors that were pinned earlier
    stay valid. It makes no CUDA context, so the process may still fork and use CUDA in the child.
    The first call for each build of PyTorch compiles a small adapter, which takes some seconds.

    Raises Error, and leaves PyTorch as it was, if the adapter or the pool can't be made.
    """
    _install(before_replacing=_native.make_pool)


def _install_lazily() -> None:
    """Leaves the pool to the first allocation, so that the program may still configure it."""
    _install(before_replacing=lambda: None)


def _install(before_replacing: Callable[[], None]) -> None:
    if torch.version.hip is not None:
        raise Error(f"PyTorch {torch.__version__} is for ROCm, and pinledger is for CUDA")
    with _installing:
        library = _adapter()
        try:
            replace_allocator = ctypes.CDLL(str(library)).pinledger_torch_install
        except OSError as error:
            raise Error(f"can't load the adapter for PyTorch: {error}") from error
        before_replacing()
        replace_allocator.restype = ctypes.c_char_p
        if refusal := replace_allocator():
            raise Error(refusal.decode(errors="replace"))
        _loaders.name_receivers()


def _adapter(*, must_cache: bool = False) -> Path:
    return _torch_build.adapter_for(
        _torch_build.Torch(
            version=str(torch.__version__),
            commit=str(torch.version.git_version),
            folder=Path(torch.__file__).parent,
            cxx11_abi=torch.compiled_with_cxx11_abi(),
        ),
        must_cache=must_cache,
    )


if __name__ == "__main__":
    try:
        print(_adapter(must_cache=True))
    except Error as failure:
        raise SystemExit(f"pinledger: {failure}") from None
