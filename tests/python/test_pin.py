"""pinledger.pin, for buffers. The tests of PyTorch have those for tensors."""

import mmap
import weakref

import pytest
from harness import MiB, require_module

import pinledger

numpy = require_module("numpy")


def test_an_array_is_pinned_in_place_and_kept_alive():
    array = numpy.arange(MiB, dtype="int32").reshape(1024, -1).T
    alive = weakref.ref(array)
    with pinledger.assert_no_leaks(), pinledger.tag("dataset"):
        pinned = pinledger.pin(array)
        del array
        assert pinledger.tags()["dataset"].live_bytes == 4 * MiB
        assert alive()[5, 0] == 5
        del pinned
    assert alive() is None


def test_a_read_only_mmap_cannot_be_closed_while_it_is_pinned(tmp_path):
    (tmp_path / "weights").write_bytes(bytes(2 * MiB))
    with open(tmp_path / "weights", "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with pinledger.pin(mapping) as pinned:
        assert pinledger.stats().live_bytes == 2 * MiB
        with pytest.raises(BufferError):
            mapping.close()
    pinned.unpin()
    mapping.close()
    assert pinledger.stats().live_bytes == 0


def test_neighbours_and_empty_buffers_are_pinned():
    array = numpy.zeros(12_000, "uint8")
    with pinledger.pin(array[:6000]), pinledger.pin(array[6000:]), pinledger.pin(b""):
        assert pinledger.stats().live_bytes == 12_000


def test_what_cannot_be_pinned_is_named():
    with pinledger.assert_no_leaks():
        with pytest.raises(TypeError, match="bytes-like"):
            pinledger.pin([1, 2])
        with pytest.raises(ValueError, match="contiguous"):
            pinledger.pin(numpy.zeros(100)[::2])
        with pytest.raises(pinledger.Error, match="pinned already"):
            pinledger.pin(pinledger.Block(100))
