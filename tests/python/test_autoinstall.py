"""Adapters that install themselves, with the real CuPy. test_torch_simulated.py has PyTorch."""

import sys
import textwrap

import pytest
from harness import BUILD, COMMAND, MiB, attempt, require_module

require_module("cupy")


@pytest.fixture
def pooled(tmp_path):
    """Runs a script under `pinledger run --pool`."""

    def run_script(source, **variables):
        (tmp_path / "job.py").write_text(textwrap.dedent(source))
        flags = ["--pool", "--error-exitcode=9"]
        return attempt(COMMAND, "run", *flags, sys.executable, tmp_path / "job.py", **variables)

    return run_script


def test_a_spawned_worker_gets_unrounded_blocks_and_may_configure_the_pool(pooled):
    result = pooled("""
        import multiprocessing

        def work():
            import cupy, cupyx, pinledger
            pinledger.configure(budget="64MiB")
            array = cupyx.empty_pinned(1025 * 1024, "uint8")
            pinledger.use(array, 0)
            stats = pinledger.stats()
            print(stats.live_bytes, stats.budget_bytes, type(cupy.__loader__).__name__)

        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=work)
            worker.start()
            worker.join()
    """)
    assert result.returncode == 0, result.stdout
    assert result.stdout.startswith(f"{1025 * 1024} {64 * MiB} SourceFileLoader\n")


def test_arrays_that_pile_up_fail_though_they_are_freed_in_the_end(pooled):
    result = pooled("""import pinledger.cupy, cupy, time
def main():
    kept = [cupy.cuda.alloc_pinned_memory(1)]
    for _ in range(120):
        kept.append(cupy.cuda.alloc_pinned_memory(1000))
        cupy.cuda.alloc_pinned_memory(1000)
        until = time.process_time() + 0.002
        while time.process_time() < until:
            pass
main()
""")
    assert result.returncode == 9, result.stdout
    assert "PROBLEM (piled_up)" in result.stdout
    assert "in 120 blocks from\n      main at " in result.stdout
    assert "job.py:5\n" in result.stdout
    assert "job.py:6\n" not in result.stdout


@pytest.fixture
def bare(tmp_path):
    """A search path with an empty `torch` that claims to have CUDA, and with no pinledger."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/torch.py").write_text("class version: cuda = '13.0'\n")
    return tmp_path / "site"


WITH_A_CHILD = """
    import subprocess, sys, torch
    subprocess.run([sys.executable, "-c", "import torch; print('imported')"])
"""


def test_a_python_without_the_package_is_told_once(pooled, bare):
    output = pooled(WITH_A_CHILD, PYTHONPATH=bare).stdout
    assert "imported\n" in output
    assert output.count("PyTorch keeps its own pinned cache") == 1
    assert "lacks the package pinledger" in output


FOR_ROCM = """import sys, unittest.mock
sys.modules["torch.utils.data.dataloader"] = unittest.mock.Mock()
__version__ = "9"
class version: cuda = hip = "7"
"""


def test_an_adapter_that_cannot_be_installed_is_named_once(pooled, bare):
    (bare / "torch.py").write_text(FOR_ROCM)
    output = pooled(WITH_A_CHILD, PYTHONPATH=f"{bare}:{BUILD / 'python'}").stdout
    assert "imported\n" in output
    assert output.count("PyTorch 9 is for ROCm") == 1


@pytest.mark.parametrize(("switch", "told"), [("0", ""), ("on", "pinledger: bad value 'on' for")])
def test_it_can_be_switched_off(pooled, bare, switch, told):
    output = pooled(WITH_A_CHILD, PYTHONPATH=bare, PINLEDGER_AUTOINSTALL=switch).stdout
    assert output.startswith(told or "imported\n")
    assert "PyTorch" not in output


def test_the_users_sitecustomize_runs_and_nothing_else_is_imported(pooled, bare):
    (bare / "sitecustomize.py").write_text("owner = 'user'\n")
    source = "import sys; print(sys.modules['sitecustomize'].owner, 'pinledger' in sys.modules)"
    assert pooled(source, PYTHONPATH=f"{bare}:{BUILD / 'python'}").stdout.startswith("user False\n")
