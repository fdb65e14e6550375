import numpy
import pytest
from harness import MiB, runs_on_gpu

import pinledger

pytestmark = pytest.mark.skipif(not runs_on_gpu("cupy"), reason="there is no GPU for CuPy")
cupy = pytest.importorskip("cupy")

SPIN = 'extern "C" __global__ void spin() { for (auto t = clock64(); clock64() - t < 4e8;); }'


def spin():
    cupy.RawKernel(SPIN, "spin")((1,), (1,), ())


@pytest.fixture
def busy_stream():
    pinledger.cupy.install()
    pinledger.reserve(128 * MiB)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.empty(32 * MiB, "uint8")  # so that the copies need no cudaMalloc
        spin()
        yield stream


def test_staging_blocks_come_from_the_pool_and_are_not_reused_early(busy_stream):
    with pinledger.tag("staging"):
        copies = [cupy.asarray(numpy.full(MiB, value, "uint8")) for value in range(10)]
    assert not busy_stream.done
    assert pinledger.tags()["staging"].live_bytes == 10 * MiB
    assert all((copy.get() == value).all() for value, copy in enumerate(copies))


@pytest.mark.usefixtures("busy_stream")
def test_staging_blocks_are_no_leaks():
    with pinledger.assert_no_leaks(), pinledger.tag("checked"):
        spin()  # the check has just waited for the GPU, and CuPy keeps no block of a finished copy
        cupy.asarray(numpy.ones(MiB, "uint8"))
        assert pinledger.tags()["checked"].live_bytes == MiB


def test_a_used_array_waits_for_a_cupy_stream(busy_stream):
    source, target = pinledger.numpy.zeros(MiB, "uint8"), cupy.empty(MiB, "uint8")
    target.set(source, busy_stream)
    pinledger.use(source, busy_stream)
    del source
    for _ in range(8):
        pinledger.numpy.empty(MiB, "uint8").fill(255)
    assert not busy_stream.done
    assert not target.get().any()
