"""The drop-in pool's options, books and slabs."""

from dataclasses import dataclass, fields

from . import _native
from ._errors import Error


@dataclass(frozen=True)
class Stats:
    """The pool's books, as `pinledger_stats` in <pinledger/pinledger.h> describes them.

    At rest, reserved = live + padding + pending + free.
    """

    reserved_bytes: int
    live_bytes: int
    padding_bytes: int
    pending_bytes: int
    free_bytes: int
    unreleased_bytes: int
    budget_bytes: int
    peak_reserved_bytes: int
    peak_live_bytes: int
    live_blocks: int
    slabs: int
    allocations: int
    frees: int
    failures: int
    declines: int
    misuses: int
    pins: int
    unpins: int
    total_pinned_bytes: int
    pin_nanoseconds: int
    unpin_nanoseconds: int
    unchecked_unpins: int
    fallbacks: int
    resets: int
    stream_failures: int
    total_allocated_bytes: int


@dataclass(frozen=True)
class TagStats:
    """One tag's blocks. Aged bytes have been live for longer than `leak_age`."""

    live_bytes: int
    live_blocks: int
    aged_bytes: int
    long_lived: bool


@dataclass(frozen=True)
class Audit:
    """The books beside the kernel's. `resident_bytes` is None if procfs can't be read."""

    reserved_bytes: int
    resident_bytes: int | None
    unreleased_bytes: int

    @property
    def agrees(self) -> bool:
        """The kernel holds what the books say, and nothing that was released."""
        return self.resident_bytes == self.reserved_bytes and self.unreleased_bytes == 0


def configure(**options: object) -> None:
    """Sets the pool's options, such as budget="8GiB". PINLEDGER_OPTIONS overrides them.

    None leaves an option at its default. A second call replaces all that the first one set.
    Raises Error for a bad option, or after the pool's first use.
    """
    _native.configure(join_options(**options))


def join_options(**options: object) -> str:
    """As the library takes them, without those that are None."""
    options = {key: value for key, value in options.items() if value is not None}
    for key, value in options.items():
        if "," in str(value):
            raise Error(f"bad value {value!r} for option {key}: it has a comma", "bad_option")
    return ",".join(f"{key}={value}" for key, value in options.items())


def stats() -> Stats:
    """The pool's books."""
    return Stats(*_native.stats()[: len(fields(Stats))])


def tags() -> dict[str, TagStats]:
    """Every tag, by name. Takes time in proportion to the number of blocks."""
    return {row[0]: TagStats(*row[1:]) for row in _native.tags()}


def audit() -> Audit:
    """Compares the books with the kernel. It walks page tables, so it is not for a hot loop."""
    return Audit(*_native.audit())


def trim(keep_bytes: int = 0) -> int:
    """Releases empty slabs beyond `keep_bytes`, and returns the bytes released.

    It can wait for running kernels, and freezes other threads' CUDA calls meanwhile.
    """
    return _native.trim(keep_bytes)


def reserve(size: int, largest_block: int = 0) -> None:
    """Pins ahead. With `largest_block` 0, one block of `size` bytes then needs no pin.

    Otherwise blocks of that size which add up to `size` need none, and other threads run between
    the pins. Blocks of other sizes lose some room to padding and to the ends of slabs.
    """
    _native.reserve(size, largest_block)


def reset_peaks() -> None:
    """Lowers the peaks to the present figures."""
    _native.reset_peaks()


def publish() -> None:
    """Brings the ledger up to date now. A background thread does so each second."""
    _native.publish()
