"""The part of CuPy that needs no GPU."""

import pytest
from harness import require_module

import pinledger

cupy = require_module("cupy")
cupyx = require_module("cupyx")


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setattr(pinledger._scopes, "framework_flushes", set())
    pinledger.cupy.install()


def test_pinned_arrays_come_from_the_pool_unrounded():
    with pinledger.tag("cupy"):
        piece = cupyx.zeros_pinned((1025, 1024), "uint8")[5]
    pinledger.use(piece, 0)
    assert pinledger.tags()["cupy"].live_bytes == 1025 * 1024
    del piece
    assert pinledger.tags()["cupy"].live_bytes == 0


def test_a_shortage_is_the_error_that_cupy_expects():
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="can't allocate 4") as caught:
        cupy.cuda.alloc_pinned_memory(1 << 42)
    assert caught.value.status == 2
