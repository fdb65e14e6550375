"""pinledger.Region. The tests of PyTorch have those for its tensors."""

import io
import time

import pytest
from harness import MiB, require_module, run_python

import pinledger

numpy = require_module("numpy")


def test_views_need_no_copy_and_outlast_the_close():
    with pinledger.assert_no_leaks(), pinledger.tag("kv"):
        with pinledger.Region(8 * MiB, background=True) as region:
            array = region.numpy("float32")
            assert (array.ctypes.data, array.size, region.progress) == (region.ptr, 2 * MiB, 1)
        array[-1] = 3
        assert pinledger.tags()["kv"].live_bytes == 8 * MiB
        with pytest.raises(ValueError, match="closed"):
            region.numpy()
        del array


def test_ranks_share_a_named_region():
    with pinledger.Region(4 * MiB, name="cache", stride=4096, tag="shared") as region:
        run_python("import pinledger; pinledger.Region(4 << 20, name='cache').numpy()[-1] = 7")
        assert memoryview(region)[-1] == 7
        assert pinledger.tags()["shared"].long_lived


def test_failures_are_raised_by_the_constructor_or_by_wait():
    with pytest.raises(pinledger.OutOfMemoryError, match="budget"):
        pinledger.Region(1 << 42, background=True)
    with pytest.raises(pinledger.Error, match="it has a comma"):
        pinledger.Region(MiB, name="a,hugetlb=prefer")
    output = run_python(
        """
        import pinledger
        pinledger.configure(budget="8MiB")
        first, second = pinledger.Region(6 << 20), pinledger.Region(6 << 20, background=True)
        try:
            second.numpy()
        except MemoryError as error:
            print(error.status)
        """
    )
    assert output == "over_budget\n"


def test_the_process_may_exit_or_fork_during_the_pin():
    source = """
        import os, sys, pinledger
        region = pinledger.Region(64 << 20, background=True)
        if os.fork() == 0:
            sys.exit(5)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        left_to_the_exit = pinledger.Region(256 << 20, background=True)
        """
    assert run_python(source, PYTHONWARNINGS="ignore") == "5\n"


class SlowRegion(pinledger.Region):
    """Each of its first waits runs out, and takes a second by the clock."""

    seconds = 0

    def _wait(self, timeout_ms):
        self.seconds += 1
        return self.seconds > 3 and super()._wait(timeout_ms)


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_long_wait_shows_a_bar_only_on_a_terminal(monkeypatch, on_terminal):
    class Screen(io.StringIO):
        def isatty(self):
            return on_terminal

    region, screen = SlowRegion(MiB, background=True), Screen()
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: region.seconds)
        patch.setattr("sys.stderr", screen)
        assert not region.wait(0)
        assert region.wait()
    assert ("\rPinning 0.0 GiB [" in screen.getvalue()) == on_terminal
    assert screen.getvalue().endswith("\r\x1b[K") == on_terminal


def test_an_interrupt_in_the_constructor_leaves_nothing():
    class Interrupted(pinledger.Region):
        def _wait(self, timeout_ms):
            raise KeyboardInterrupt

    with pinledger.assert_no_leaks(), pytest.raises(KeyboardInterrupt):
        Interrupted(64 * MiB)
