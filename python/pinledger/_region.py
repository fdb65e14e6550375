"""Large, contiguous ranges of pinned memory."""

import importlib
import math
import time
from typing import Any, Literal, SupportsIndex

from . import _native
from ._pool import join_options
from ._progress import ProgressBar

# Signals, such as Ctrl-C, are handled between two waits.
_STEP_SECONDS = 0.1


class Region(_native.Region):
    """One large range of pinned memory, such as a KV cache, as a writable buffer.

    New memory is zero. It is released once the region is closed or gone, and has no views left.

    name: Shares the memory with the node's other regions of that name, which need the same size.
    stride: Promises that no copy crosses a multiple of this many bytes. The region is then pinned
        in parts, and other threads' CUDA calls run in between.
    hugetlb: Whether to use the node's hugetlb pages.
    background: Returns at once, while a thread pins it. Most failures then show in `wait()`.
    tag: The name of a long-lived tag. By default it is the thread's tag.
    progress_bar: Whether a long wait shows one, if standard error is a terminal.
    """

    def __init__(
        self,
        size: SupportsIndex,
        *,
        name: str | None = None,
        stride: int | None = None,
        hugetlb: Literal["never", "prefer", "require"] = "never",
        background: bool = False,
        tag: str | None = None,
        progress_bar: bool = True,
    ) -> None:
        self._shows_progress = progress_bar
        options = join_options(name=name, stride=stride, hugetlb=hugetlb, background="yes")
        self._start(size, 0 if tag is None else _native.find_tag(tag, True), options)
        if not background:
            try:
                self.wait()
            except BaseException:
                self.close()
                raise

    def wait(self, timeout: float | None = None) -> bool:
        """True once the region is pinned, or False after `timeout` seconds.

        Raises the Error that the pinning failed with. After `cancel()` its status is "cancelled".
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        bar = ProgressBar(f"Pinning {self.size / 2**30:.1f} GiB", enabled=self._shows_progress)
        try:
            while True:
                left = max(0.0, deadline - time.monotonic())
                if self._wait(math.ceil(min(left, _STEP_SECONDS) * 1000)):
                    return True
                if left <= _STEP_SECONDS:
                    return False
                bar.show(self.progress)
        finally:
            bar.erase()

    def numpy(self, dtype: Any = "uint8") -> Any:
        """A flat NumPy array over the region. It waits until that is pinned."""
        return importlib.import_module("numpy").frombuffer(self._view(), dtype)

    def tensor(self, dtype: Any = None) -> Any:
        """A flat tensor over the region, by default of uint8. It waits until that is pinned."""
        torch = importlib.import_module("torch")
        # PyTorch keeps the object but not its buffer, so only a memoryview outlasts close().
        return torch.frombuffer(self._view(), dtype=dtype or torch.uint8)

    def _view(self) -> memoryview:
        buffer: Any = self
        return memoryview(buffer)

    def __enter__(self) -> "Region":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
