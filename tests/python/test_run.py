"""`pinledger run` on Python programs, with a small framework that has a cache like PyTorch's."""

import sys
import textwrap

import pytest
from harness import BUILD, COMMAND, attempt, run

FRAMEWORK = """
#include <stddef.h>
int cuMemHostAlloc(void**, size_t, unsigned);
static void* cache[1000];
static int cached;
void* allocate(void) {
  void* block = NULL;
  if (cached > 0) return cache[--cached];
  return cuMemHostAlloc(&block, 4096, 3) == 0 ? block : NULL;
}
void drop(void* block) { cache[cached++] = block; }
"""

PRELUDE = """
import ctypes, sys, time
import driver
framework = ctypes.CDLL(sys.argv[1])
framework.allocate.restype = ctypes.c_void_p
driver.select_gpu()

def work(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        framework.drop(ctypes.c_void_p(framework.allocate()))
"""


@pytest.fixture(scope="module")
def framework(tmp_path_factory):
    folder = tmp_path_factory.mktemp("framework")
    (folder / "cache.c").write_text(FRAMEWORK)
    driver = BUILD / "test_driver/libcuda.so.1"
    run("cc", "-shared", "-fPIC", "cache.c", driver, "-o", "libtorch_cuda.so", cwd=folder)
    return folder / "libtorch_cuda.so"


@pytest.fixture(params=["watch", "pool"])
def gate(request, framework, tmp_path):
    """Runs a script that has no pinledger to import. Returns the result, and its marked line."""

    def run_script(source, *flags):
        text = PRELUDE + textwrap.dedent(source)
        script = tmp_path / "train.py"
        script.write_text(text)
        flags = [*flags, "--pool"] if request.param == "pool" else flags
        command = [COMMAND, "run", "--error-exitcode=9", *flags, sys.executable, script, framework]
        line = text[: text.find("# here")].count("\n") + 1
        return attempt(*command, PYTHONPATH=request.path.parent), f"train.py:{line}\n"

    return run_script


def test_a_cache_that_has_filled_passes(gate):
    result, _ = gate("""
        start = time.process_time()
        weights = [framework.allocate() for _ in range(100)]
        work(2 * (time.process_time() - start))
    """)
    assert result.returncode == 0, result.stdout
    assert "Notice (framework_cache)" in result.stdout
    assert "left 404 KiB with a framework" in result.stdout


# The interpreter's own end takes long here, and must not count as work.
PILE = """
    class Slow:
        def __del__(self, now=time.process_time):
            until = 2 * now()
            while now() < until:
                pass
    def step():
        return framework.allocate()  # here
    slow, kept = Slow(), []
    for _ in range(120):
        kept.append(step())
        until = time.process_time() + 0.002
        while time.process_time() < until:
            pass
"""


def test_tensors_that_pile_up_fail_with_their_line(gate):
    result, place = gate(PILE)
    assert result.returncode == 9, result.stdout
    assert "PROBLEM (piled_up)" in result.stdout
    assert "480 KiB in 120 blocks from\n      step at " in result.stdout
    assert place in result.stdout
    assert "1 problem found" in result.stdout


def test_a_pile_can_be_suppressed(gate, tmp_path):
    (tmp_path / "known").write_text("step at *train.py\n")
    result, _ = gate(PILE, "--suppress", tmp_path / "known")
    assert result.returncode == 0, result.stdout
    assert "covered 480 KiB in 120 blocks" in result.stdout


def test_the_scripts_own_pin_is_named_by_its_line(gate):
    result, place = gate("""
        memory = ctypes.create_string_buffer(4096)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))
        driver.call("cuMemHostRegister", memory, ctypes.c_size_t(4096), 3)  # here
    """)
    assert result.returncode == 9, result.stdout
    assert "never unregistered 4 KiB" in result.stdout
    assert place in result.stdout


def test_a_pools_stacks_have_the_lines_too(framework, tmp_path, request):
    script = tmp_path / "serve.py"
    script.write_text(PRELUDE + "framework.allocate()\n")
    library = BUILD / "lib/libpinledger_preload.so"
    variables = {"PINLEDGER_OPTIONS": f"record={tmp_path},sample_every=1", "LD_PRELOAD": library}
    run(sys.executable, script, framework, PYTHONPATH=request.path.parent, **variables)
    line = PRELUDE.count("\n") + 1
    assert f"serve.py:{line}\n" in run(COMMAND, "report", "--from", tmp_path)


def test_the_scripts_own_allocation_is_not_taken_for_a_cache(gate):
    result, place = gate("""
        block = ctypes.c_void_p()
        driver.call("cuMemHostAlloc", ctypes.byref(block), ctypes.c_size_t(4096), 3)  # here
    """)
    assert result.returncode == 9, result.stdout
    assert "never freed 4 KiB" in result.stdout
    assert place in result.stdout
