"""A progress bar on standard error."""

import sys
import time

_WIDTH = 30
_QUIET_SECONDS = 0.5


class ProgressBar:
    """Shows nothing for short work, or unless standard error is a terminal."""

    def __init__(self, title: str, *, enabled: bool) -> None:
        self._title = title
        self._enabled = enabled and sys.stderr is not None and sys.stderr.isatty()
        self._shown_from = time.monotonic() + _QUIET_SECONDS
        self._drawn = False

    def show(self, share: float) -> None:
        if self._enabled and time.monotonic() >= self._shown_from:
            bar = "#" * int(share * _WIDTH)
            line = f"\r{self._title} [{bar:<{_WIDTH}}] {int(share * 100):3}%"
            print(line, end="", file=sys.stderr, flush=True)
            self._drawn = True

    def erase(self) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
