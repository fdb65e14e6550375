"""Options are for a whole process, so each case runs in its own."""

import signal

import pytest
from harness import MiB, run_python

import pinledger

CHILD_READS = """
    import os, resource, pinledger
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    block = pinledger.Block(4096)
    memoryview(block)[0] = 42
    if os.fork() == 0:
        os._exit(memoryview(block)[0])
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def child_reads(options):
    return run_python(CHILD_READS, PINLEDGER_OPTIONS=options, PYTHONWARNINGS="ignore")


def error_of(statements, **variables):
    source = (
        f"import pinledger\ntry: {statements}\n"
        "except pinledger.Error as error: print(type(error).__name__, error.status, error)"
    )
    return run_python(source, **variables)


def test_a_forked_child_reads_blocks_unless_that_is_turned_off():
    assert child_reads(None) == "42\n"
    assert child_reads("fork=hide") == f"{-signal.SIGSEGV}\n"


def test_a_forked_child_reads_huge_pages_too():
    assert child_reads("backing=huge_pages") == "42\n"
    assert child_reads("backing=huge_pages,fork=hide") == f"{-signal.SIGSEGV}\n"


def test_the_environment_overrides_the_program():
    source = "import pinledger as p; p.configure(budget='8MiB'); print(p.stats().budget_bytes)"
    assert int(run_python(source)) == 8 * MiB
    assert int(run_python(source, PINLEDGER_OPTIONS="budget=16MiB")) == 16 * MiB


def test_none_is_the_default_and_no_name(tmp_path):
    source = "import pinledger as p; p.configure(record=None, budget=None); p.Block(1)"
    run_python(source, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_spent_budget_is_a_memory_error():
    output = error_of("pinledger.configure(budget=8 << 20); pinledger.Block(9 << 20)")
    assert output.startswith("OutOfMemoryError over_budget pool 'drop-in' can't allocate 9")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budgte": 1}, "unknown option 'budgte'"),
        ({"budget": "lots"}, "bad value 'lots' for option budget"),
        ({"name": "a,fork=hide"}, "it has a comma"),
        ({"budget": "1GiB"}, "has been made already"),
    ],
)
def test_bad_or_late_options_are_named(options, message):
    pinledger.stats()
    with pytest.raises(pinledger.Error, match=message):
        pinledger.configure(**options)


def test_a_forked_child_gets_its_own_pool_with_the_same_options():
    output = run_python(
        """
        import os, pinledger
        pinledger.configure(backing="pageable", budget="64MiB")
        with pinledger.tag("a"), pinledger.tag("b"):
            inherited = pinledger.Block(1000)
            child = os.fork()
        if child == 0:
            del inherited
            own = pinledger.Block(30)
            print(pinledger.stats().live_bytes, pinledger.stats().budget_bytes, flush=True)
            os._exit(0)
        os.wait()
        print(pinledger.stats().live_bytes)
        """,
        PYTHONWARNINGS="ignore",
    )
    assert output.split() == ["30", str(64 * MiB), "1000"]
